// Imports point down this list, and folders on one line do not import each other.
import { readdirSync } from 'node:fs';
import { cruise } from 'dependency-cruiser';

const LAYERS = [
  ['cli'],
  ['plugin', 'avp', 'gateway', 'watch', 'consul', 'doctor', 'migrate'],
  ['applications'],
  ['handover'],
  ['render'],
  ['reads'],
  ['sources'],
  ['stable'],
  ['stores'],
  ['aws'],
  ['tenancy'],
  ['state'],
  ['references'],
  ['manifests'],
  ['kubernetes'],
  ['config'],
  ['http', 'process'],
  ['files'],
  ['yaml'],
  ['errors', 'async'],
];

const forbidden = [
  ...LAYERS.flatMap((layer, depth) =>
    layer.map((folder) => ({
      name: 'imports-point-down',
      from: { path: `^src/${folder}/` },
      to: { path: '^src/', pathNot: `^src/(${[folder, ...LAYERS.slice(depth + 1).flat()].join('|')})/` },
    })),
  ),
  {
    name: 'stores-stand-alone',
    from: { path: '^src/stores/([^/]+)/' },
    to: { path: '^src/stores/[^/]+/', pathNot: '^src/stores/$1/' },
  },
  {
    name: 'core-does-no-io',
    from: { path: '^src/(references|manifests|yaml)/' },
    to: { path: '^(node:)?(fs|net|https?|child_process)|^src/(kubernetes|http|process|files)/' },
  },
  { name: 'no-cycles', from: {}, to: { circular: true } },
].map((rule) => ({ ...rule, severity: 'error' }));

const { output } = await cruise(['src'], {
  validate: true,
  ruleSet: { forbidden },
  tsPreCompilationDeps: true,
  doNotFollow: { path: 'node_modules' },
  exclude: { path: '\\.test\\.ts$' },
});

const problems = output.summary.violations.map(({ rule, from, to }) => `${rule.name}: ${from} -> ${to}`);
for (const folder of readdirSync('src')) {
  if (!LAYERS.flat().includes(folder)) problems.push(`src/${folder} has no place in LAYERS`);
}
// With a TypeScript that it does not support, dependency-cruiser reads nothing and reports success.
if (output.summary.totalCruised === 0) problems.push('no module was read');

console.log(problems.join('\n') || `Import layers hold in ${output.summary.totalCruised} modules.`);
process.exitCode = problems.length > 0 ? 1 : 0;
