import { phases } from '../../contract/schema/lifecycle.ts';
import type { DatabaseGauges } from '../../platform/http/metrics.ts';
import { countsSql, totalSql } from '../../platform/records/tallies.ts';

export const hardwareMetrics: DatabaseGauges = {
  ingot_hardware: {
    help: 'Machines, by phase.',
    label: 'phase',
    always: phases,
    sql: countsSql('machines', 'phase'),
  },
  ingot_hardware_held: {
    help: 'Machines that wait for an operator after a restore.',
    sql: totalSql('held machines'),
  },
};
