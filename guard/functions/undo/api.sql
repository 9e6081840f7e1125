-- What an agent's login may call. `work` is described at undo_begin.
--
-- Functions that read rows pin the settings of basalt.exact_text. A plan's lines are always newer
-- than the statistics, so scans are ruled out here and nested loops where the lines are joined.

create or replace function basalt.preview_revert(work jsonb, after_line integer, page_size integer) returns jsonb
language plpgsql security definer
set search_path = pg_catalog, pg_temp set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'postgres'
set extra_float_digits = 3 set bytea_output = 'hex' set lc_monetary = 'C' set array_nulls = on set xmloption = content
set client_min_messages = warning set enable_seqscan = off set jit = off set work_mem = '64MB' as $$
declare
  revert basalt_guard.reverts;
  review jsonb;
begin
  revert := basalt_guard.undo_plan(basalt_guard.undo_begin(work));
  perform basalt_guard.undo_require_work(revert, work @> '{"offerOwnColumns": true}');
  revert.first_digest := revert.digest;
  review := basalt_guard.show_review(revert, after_line, page_size, false);
  raise exception 'roll back' using errcode = 'BS099';
exception when sqlstate 'BS099' then
  return review;
end
$$;

create or replace function basalt.prepare_revert(work jsonb, intent text) returns jsonb
language plpgsql security definer
set search_path = pg_catalog, pg_temp set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'postgres'
set extra_float_digits = 3 set bytea_output = 'hex' set lc_monetary = 'C' set array_nulls = on set xmloption = content
set client_min_messages = warning set enable_seqscan = off set jit = off set work_mem = '64MB' as $$
declare
  revert basalt_guard.reverts := basalt_guard.undo_begin(work);
  pass constant text := case when cardinality(revert.agents) > 1 then replace(gen_random_uuid()::text, '-', '') end;
begin
  if length(coalesce(btrim(intent), '')) not between 1 and 500 then
    perform basalt_guard.refuse('INVALID_ARGUMENT', 'an undo needs an intent of 1 to 500 characters');
  end if;
  revert.intent := intent;
  revert.pass_hash := sha256(convert_to(pass, 'UTF8'));
  revert := basalt_guard.undo_plan(revert);
  perform basalt_guard.undo_require_work(revert, work @> '{"offerOwnColumns": true}');
  revert.first_digest := revert.digest;
  perform basalt_guard.open_request(revert.id, 'UNDO', revert.agent, basalt_guard.revert_subject(revert),
    clock_timestamp() + interval '1 hour');
  perform basalt_guard.undo_store(revert);
  return basalt_guard.revert_summary(revert.id) || jsonb_build_object('pass', pass);
end
$$;

create or replace function basalt.revert(id uuid) returns jsonb
language plpgsql security definer
set search_path = pg_catalog, pg_temp set timezone = 'UTC' set client_min_messages = warning
set enable_seqscan = off set jit = off as $$
begin
  return basalt_guard.show_revert(basalt_guard.own_revert(id));
end
$$;

-- An undo that spans agents is the person's, so it is not listed.
create or replace function basalt.list_reverts(status text, after uuid, newest_first boolean, max integer) returns jsonb
language plpgsql security definer
set search_path = pg_catalog, pg_temp set timezone = 'UTC' set client_min_messages = warning
set enable_seqscan = off set jit = off as $$
begin
  return to_jsonb(array(
    select basalt_guard.show_revert(v)
    from basalt_guard.requests r join basalt_guard.reverts v on v.id = r.id
    where r.agent = (select basalt_guard.current_agent()) and r.purpose = 'UNDO'
      and r.spent_at is null and r.rejected_at is null and r.expires_at > now() - interval '25 hours'
      and v.pass_hash is null and (after is null or case when newest_first then r.id < after else r.id > after end)
      and basalt_guard.revert_status(v) = any (case when status is null then '{PENDING,APPLYING}' else array[status] end)
    order by case when newest_first then r.id end desc, r.id limit least(greatest(max, 1), 1000)));
end
$$;

create or replace function basalt_guard.visible_revert(id uuid, pass text) returns basalt_guard.reverts
language plpgsql stable as $$
declare
  revert constant basalt_guard.reverts := basalt_guard.own_revert(id);
begin
  if revert.pass_hash is not null and revert.pass_hash is distinct from sha256(convert_to(pass, 'UTF8')) then
    perform basalt_guard.refuse(case when pass is null then 'NOT_FOUND/REVERT' else 'NOT_FOUND/LINK' end,
      'this undo covers other agents'' work, and opens only from the link that the person was given');
  end if;
  return revert;
end
$$;

-- Narrowing locks the request, so the lines and the choice that are shown here belong together.
create or replace function basalt.review_revert(
  id uuid, pass text, after_line integer, page_size integer, pending_only boolean
) returns jsonb language plpgsql security definer
set search_path = pg_catalog, pg_temp set timezone = 'UTC' set client_min_messages = warning
set enable_seqscan = off set jit = off as $$
begin
  perform from basalt_guard.requests r
  where r.id = review_revert.id and r.agent = (select basalt_guard.current_agent()) and r.signed_at is null for share;
  return basalt_guard.show_review(basalt_guard.visible_revert(id, pass), after_line, page_size, pending_only);
end
$$;

-- Plans an unsigned undo again, in place. The caller has locked its request.
create or replace function basalt_guard.undo_replan(revert basalt_guard.reverts) returns basalt_guard.reverts
language plpgsql as $$
declare
  request constant basalt_guard.requests := basalt_guard.own_request(revert.id, 'UNDO');
begin
  if basalt_guard.request_status(request) <> 'PENDING' or request.signed_at is not null then
    perform basalt_guard.refuse_request(request, basalt_guard.request_status(request));
  end if;
  delete from basalt_guard.revert_lines l where l.revert_id = revert.id;
  revert := basalt_guard.undo_plan(revert);
  perform basalt_guard.undo_store(revert);
  return revert;
end
$$;

-- `narrowing` is {keepRuns, keepTables, keepRows, ownColumns}.
create or replace function basalt.narrow_revert(id uuid, pass text, narrowing jsonb) returns void
language plpgsql security definer
set search_path = pg_catalog, pg_temp set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'postgres'
set extra_float_digits = 3 set bytea_output = 'hex' set lc_monetary = 'C' set array_nulls = on set xmloption = content
set client_min_messages = warning set enable_seqscan = off set jit = off set work_mem = '64MB' as $$
declare
  revert basalt_guard.reverts;
begin
  perform basalt_guard.lock_request(id, 'UNDO');
  revert := basalt_guard.visible_revert(id, pass);
  revert.narrowing := jsonb_build_object(
    'keepRuns', array(select jsonb_array_elements_text(narrowing -> 'keepRuns')::uuid),
    'keepTables', array(select jsonb_array_elements_text(narrowing -> 'keepTables')),
    'keepRows', array(select jsonb_array_elements_text(narrowing -> 'keepRows')),
    'ownColumns', narrowing @> '{"ownColumns": true}' is true);
  perform basalt_guard.undo_replan(revert);
end
$$;

-- An agent gets no link to other agents' work: such an undo shrinks to its own first.
create or replace function basalt.reissue_revert_link(id uuid) returns jsonb
language plpgsql security definer
set search_path = pg_catalog, pg_temp set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'postgres'
set extra_float_digits = 3 set bytea_output = 'hex' set lc_monetary = 'C' set array_nulls = on set xmloption = content
set client_min_messages = warning set enable_seqscan = off set jit = off set work_mem = '64MB' as $$
declare
  revert basalt_guard.reverts;
begin
  perform basalt_guard.lock_request(id, 'UNDO');
  revert := basalt_guard.own_revert(id);
  if revert.pass_hash is null then
    perform basalt.reissue_link(id, 'UNDO');
  else
    revert.agents := array[revert.agent];
    revert.pass_hash := null;
    revert.narrowing := '{}';
    perform basalt_guard.undo_require_work(basalt_guard.undo_replan(revert), false);
    perform basalt_guard.reset_link(id);
  end if;
  return basalt_guard.revert_summary(id);
end
$$;

-- Applies the first `max_lines` pending lines, or all of a plan that is not batched. Calling it
-- for a finished or a stale undo changes nothing, and the status says which it is.
create or replace function basalt.apply_revert(id uuid, max_lines integer) returns jsonb
language plpgsql security definer
set search_path = pg_catalog, pg_temp set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'postgres'
set extra_float_digits = 3 set bytea_output = 'hex' set lc_monetary = 'C' set array_nulls = on set xmloption = content
set client_min_messages = warning set enable_seqscan = off set jit = off set work_mem = '64MB' as $$
declare
  revert constant basalt_guard.reverts := basalt_guard.undo_claim(id);
begin
  if basalt_guard.revert_status(revert) = 'APPLYING' then
    perform basalt_guard.undo_apply(revert, case when not revert.batched then revert.pending else
      basalt_guard.line_set(array(select basalt_guard.line_numbers(revert.pending) limit greatest(max_lines, 1))) end);
  end if;
  return basalt_guard.revert_summary(id);
end
$$;

create or replace function basalt.apply_revert_batch(id uuid, lines integer[]) returns jsonb
language plpgsql security definer
set search_path = pg_catalog, pg_temp set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'postgres'
set extra_float_digits = 3 set bytea_output = 'hex' set lc_monetary = 'C' set array_nulls = on set xmloption = content
set client_min_messages = warning set enable_seqscan = off set jit = off set work_mem = '64MB' as $$
declare
  revert basalt_guard.reverts := basalt_guard.undo_claim(id);
  status constant text := basalt_guard.revert_status(revert);
  number integer;
begin
  if status = 'APPLIED' then
    perform basalt_guard.refuse('REVERT_INVALID/PLAN_FINISHED', 'the undo was already applied');
  elsif status = 'STALE' then
    perform basalt_guard.refuse('REVERT_INVALID/ROWS_CHANGED', 'the undo is no longer as it was signed');
  elsif not revert.batched then
    perform basalt_guard.refuse('REVERT_INVALID/PLAN_FINISHED',
      'an undo of this size has no batches; request_revert applies it whole');
  elsif (cardinality(lines) between 1 and 200 and cardinality(lines)
      = (select count(distinct line) from unnest(lines) line where line <@ revert.pending)) is not true then
    perform basalt_guard.refuse('REVERT_INVALID/LINE_INVALID',
      'a line is not in the plan, is given twice or is no longer pending');
  end if;
  number := basalt_guard.undo_apply(revert, basalt_guard.line_set(lines));
  revert := basalt_guard.own_revert(id);
  return basalt_guard.revert_progress(revert) || jsonb_build_object(
    'revertId', id, 'batch', number, 'status', basalt_guard.revert_status(revert),
    'items', array(
      select basalt_guard.show_outcome(revert, l) from basalt_guard.revert_lines l
      where l.revert_id = revert.id and l.line = any (lines) order by l.line));
end
$$;
