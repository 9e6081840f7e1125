-- Copies the ledger's one write and one read. Each copy is five records: four reads, and a write or,
-- one time in fifty, a refusal. They belong to runs of RUN_LENGTH copies, and to the SPAN before END.
alter table basalt_guard.row_changes disable trigger user;
create temp table copies as
select n, at, id, n % 50 = 0 as refused, first_value(id) over (partition by (n - 1) / RUN_LENGTH order by n) as run_id
from generate_series(1, COPIES) n, lateral (select END - interval 'SPAN' * (COPIES - n) / COPIES) t (at),
  lateral (select overlay(basalt_guard.first_id_at(at)::text placing lpad(to_hex(n), 12, '0') from 25)::uuid) i (id);

insert into basalt_guard.row_changes (change_id, action_id, position, table_id, shape_id, op, origin, key, before, after)
select c.id, c.id, 1, r.table_id, r.shape_id, r.op, r.origin, array[(c.n + 100)::text], r.before, r.after
from copies c, (select * from basalt_guard.row_changes limit 1) r where not c.refused;

insert into basalt_guard.changes (id, run_id, at, agent, op, intent, statement, status, tables, xact)
select c.id, c.run_id, c.at, w.agent, w.op, w.intent, w.statement,
  case when c.refused then 'REFUSED' else 'APPLIED' end, case when c.refused then '{public.leads}'::text[] end, XACT
from copies c, (select * from basalt_guard.changes limit 1) w;

insert into basalt_guard.read_packs (agent, run_id, first_id, last_id, reads, lines, xact)
select p.agent, c.run_id, l.id, l.id, 4, array_to_string(array_fill(overlay(p.lines placing l.id::text from 3), '{4}'), E'\n'), XACT
from copies c, (select * from basalt_guard.read_packs limit 1) p, lateral (select overlay(c.id::text placing 'f' from 25)::uuid) l (id);

insert into basalt_guard.table_mentions
select a.name, m.name, l.packed, l.id
from copies c, basalt_guard.agents a, unnest('{leads,public.leads}'::text[]) m (name),
  lateral (values (true, overlay(c.id::text placing 'f' from 25)::uuid), (false, c.id)) l (packed, id)
where l.packed or c.refused;

alter table basalt_guard.row_changes enable always trigger gate;
