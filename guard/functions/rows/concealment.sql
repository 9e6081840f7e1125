-- Which recorded rows row-level security may hide from the agent. The guard cannot evaluate a policy as the agent,
-- so where it cannot tell, it conceals.

-- The table's policies that apply to the agent and say which rows it can reach.
create or replace function basalt_guard.row_policies(relid oid) returns table (command "char", permissive boolean, condition text)
language sql stable as $$
  select p.polcmd, p.polpermissive, pg_get_expr(p.polqual, p.polrelid) from pg_policy p
  where p.polrelid = relid and p.polqual is not null
    and exists (select from unnest(p.polroles) r where case when r = 0 then true else pg_has_role(session_user, r, 'USAGE') end)
$$;

create or replace function basalt_guard.hides_rows(relid oid) returns boolean
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
  return (select c.relrowsecurity from pg_class c where c.oid = relid) and not (
    select coalesce(bool_or(p.permissive and p.condition = 'true') and bool_and(p.permissive or p.condition = 'true'), false)
    from basalt_guard.row_policies(relid) p where p.command in ('r', '*'));
end
$$;

-- A write that reads no column is not bound by the policies for SELECT.
create or replace function basalt_guard.reaches_hidden_rows(relid oid, op text) returns boolean
language sql stable as $$
  select exists (select from basalt_guard.row_policies(relid) p where p.command = 'r' and not p.permissive)
    or exists (
      select p.condition from basalt_guard.row_policies(relid) p
      where p.permissive and p.command = case op when 'UPDATE' then 'w' else 'd' end::"char"
      except
      select p.condition from basalt_guard.row_policies(relid) p where p.permissive and p.command in ('r', '*'))
$$;

-- Cascades and triggers are bound by no policy of the agent's. The origin rests on a setting,
-- so a row also counts as cascaded when the transaction has changed a table that cascades into this one.
create or replace function basalt_guard.is_concealed(change basalt_guard.row_changes, root oid) returns boolean
language plpgsql as $$
begin
  if not basalt_guard.hides_rows(root) then
    return false;
  end if;
  return change.origin <> 'STATEMENT' or change.op <> 'INSERT' and (basalt_guard.reaches_hidden_rows(root, change.op) or exists (
    select from pg_constraint k, basalt_guard.table_id_of(k.confrelid) parent, basalt_guard.row_changes r
    where k.conrelid in (select root union select p.relid from pg_partition_tree(root) p) and k.contype = 'f'
      and r.action_id = basalt_guard.action_id() and r.position is not null and r.table_id = parent
      and (r.op = 'DELETE' and (k.confdeltype in ('c', 'n', 'd') or k.confupdtype in ('c', 'n', 'd'))
        or r.op = 'UPDATE' and k.confupdtype in ('c', 'n', 'd'))));
end
$$;
