// A folder of src/ imports only from the rows below its own.
const rows = [
  ['bin'],
  ['lab'],
  ['server'],
  ['api'],
  ['fleet', 'lifecycle', 'recovery', 'tinkerbell'],
  ['netboot'],
  ['workflows'],
  ['templates'],
  ['hardware', 'images', 'bmc', 'access'],
  ['networks'],
  ['secrets'],
  ['records'],
  ['db'],
  ['system'],
  ['schema'],
  ['protocol'],
];

const only = (from, allowed) => ({
  name: `${from.replaceAll('/', '-')}-imports`,
  severity: 'error',
  from: { path: `^${from}/` },
  to: { path: '^(src|worker-agent|test)/', pathNot: `^(${[from, ...allowed].join('|')})/` },
});
const src = (folders) => folders.map((folder) => `src/${folder}`);
const base = src(['system', 'schema', 'protocol']);
const beside = {
  bin: ['src/apps/cli', 'src/apps/client', 'worker-agent/os'],
  lab: ['src/apps/client', 'worker-agent/os'],
  // The library decodes images with the agent's own code.
  images: ['src/imaging', 'src/imaging/http'],
};

module.exports = {
  forbidden: [
    ...rows.flatMap((row, index) =>
      row.map((folder) => only(`src/${folder}`, [...src(rows.slice(index + 1).flat()), ...(beside[folder] ?? [])])),
    ),
    only('src/apps/cli', ['src/apps/client', ...base]),
    only('src/apps/web', src(['client', 'schema', 'protocol'])),
    only('src/apps/client', src(['schema', 'protocol'])),
    only('worker-agent/src', ['src/contract/protocol']),
    only('worker-agent/os', base),
    {
      name: 'pure-folders-do-no-io',
      severity: 'error',
      from: { path: '^src/(schema|protocol)/' },
      to: { dependencyTypes: ['core'] },
    },
    {
      name: 'no-cycles',
      severity: 'error',
      from: {},
      to: { circular: true, viaOnly: { dependencyTypesNot: ['type-only'] } },
    },
  ],
  options: {
    doNotFollow: { path: 'node_modules' },
    tsPreCompilationDeps: true,
    tsConfig: { fileName: 'tsconfig.json' },
  },
};
