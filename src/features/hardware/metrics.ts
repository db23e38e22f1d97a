import { phases } from '../../contract/schema/lifecycle.ts';
import type { DatabaseGauges } from '../../platform/http/metrics.ts';

export const hardwareMetrics: DatabaseGauges = {
  ingot_hardware: {
    help: 'Machines, by phase.',
    label: 'phase',
    always: phases,
    sql: 'select phase, count(*) as value from hardware group by 1',
  },
  ingot_hardware_held: {
    help: 'Machines that wait for an operator after a restore.',
    sql: "select count(*) as value from hardware where 'held' = any(blockers)",
  },
};
