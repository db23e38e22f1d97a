// Who may import whom. scripts/lint-tables.mjs says who may name which table.

/** A folder imports only from those before it. */
const platform = ['system', 'db', 'controller', 'http', 'records', 'secrets', 'access'];
const features = [
  'hardware',
  'projects',
  'networks',
  'spreadsheets',
  'agents',
  'bmc',
  'images',
  'templates',
  'workflows',
  'sharing',
  'netboot',
  'power',
  'checks',
  'jobs',
  'claims',
  'rollouts',
  'lifecycle',
  'recovery',
  'console',
];

const contract = ['src/contract/'];
const allOfPlatform = [...contract, 'src/platform/'];
const system = [...contract, 'src/platform/system/'];
/** From outside, a feature or an integration is its index.ts. */
const indexesOf = (names) => names.map((name) => `src/features/${name}/index\\.ts`);
const allFeatures = [...allOfPlatform, ...indexesOf(features)];
const server = [...allFeatures, 'src/integrations/[^/]+/index\\.ts'];

const mayImport = {
  'src/contract/protocol': [],
  'src/contract/schema': contract,
  'src/imaging': ['src/contract/protocol/'],
  ...Object.fromEntries(
    platform.map((name, at) => [
      `src/platform/${name}`,
      [...contract, ...platform.slice(0, at).map((below) => `src/platform/${below}/`)],
    ]),
  ),
  ...Object.fromEntries(
    features.map((name, at) => [
      `src/features/${name}`,
      [...allOfPlatform, 'src/imaging/', ...indexesOf(features.slice(0, at))],
    ]),
  ),
  'src/integrations/tinkerbell': allFeatures,
  'src/integrations/cluster-api': [...system, 'src/apps/client/'],
  'src/apps/server': server,
  'src/apps/client': contract,
  'src/apps/web': [...contract, 'src/apps/client/'],
  'src/apps/cli': [...system, 'src/apps/client/'],
  'src/apps/lab': [...system, 'src/apps/client/', 'src/imaging/cpio', 'worker-agent/os/'],
  'src/apps/ingot': [...server, 'src/apps/(server|client|cli|lab)/', 'worker-agent/os/'],
  'worker-agent/src': ['src/contract/protocol/', 'src/imaging/'],
  'worker-agent/os': [...system, 'src/imaging/cpio'],
};

module.exports = {
  forbidden: [
    ...Object.entries(mayImport).map(([folder, allowed]) => ({
      name: `imports-of-${folder.replaceAll('/', '-')}`,
      severity: 'error',
      from: { path: `^${folder}/` },
      to: { path: '^(src|worker-agent|test)/', pathNot: `^(${[`${folder}/`, ...allowed].join('|')})` },
    })),
    {
      name: 'folder-is-not-listed-in-dependency-cruiser-config',
      severity: 'error',
      from: { path: '^(src|worker-agent)/', pathNot: `^(${Object.keys(mayImport).join('|')})/` },
      to: {},
    },
    {
      name: 'contract-does-no-io',
      severity: 'error',
      from: { path: '^src/contract/' },
      to: { dependencyTypes: ['core'] },
    },
    { name: 'no-circles', severity: 'error', from: {}, to: { circular: true } },
  ],
  options: {
    doNotFollow: { path: 'node_modules' },
    tsPreCompilationDeps: true,
    tsConfig: { fileName: 'tsconfig.json' },
  },
};
