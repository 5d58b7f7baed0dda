// Imports point down the list of parts. docs/architecture.md says what each part is for.
import { readdirSync } from 'node:fs';
import { cruise } from 'dependency-cruiser';

const PARTS = ['cli', 'serve', 'tools', 'render', 'argocd', 'stores', 'access', 'syntax', 'lib'];

const forbidden = [
  ...PARTS.map((part, depth) => ({
    name: 'imports-point-down',
    from: { path: `^src/${part}/` },
    to: { path: '^src/', pathNot: `^src/(${PARTS.slice(depth).join('|')})/` },
  })),
  {
    name: 'stores-stand-alone',
    from: { path: '^src/stores/([^/]+)/' },
    to: { path: '^src/stores/[^/]+/', pathNot: '^src/stores/$1/' },
  },
  {
    name: 'only-the-registry-knows-a-store',
    from: { pathNot: '^src/stores/(registry\\.ts|[^/]+/)' },
    to: { path: '^src/stores/[^/]+/' },
  },
  {
    // `repository` is no command: it finds Applications in files, for the tools that are.
    name: 'tools-stand-alone',
    from: { path: '^src/tools/([^/]+)/' },
    to: { path: '^src/tools/', pathNot: '^src/tools/($1|repository)/' },
  },
  {
    name: 'syntax-does-no-io',
    from: { path: '^src/(syntax|lib/yaml)/' },
    to: { path: '^(node:)?(fs|net|https?|child_process)|^src/lib/(http|process|files)/' },
  },
  { name: 'no-cycles', from: {}, to: { circular: true } },
].map((rule) => ({ ...rule, severity: 'error' }));

const { output } = await cruise(['src'], {
  validate: true,
  ruleSet: { forbidden },
  tsPreCompilationDeps: true,
  doNotFollow: { path: 'node_modules' },
  exclude: { path: '\\.(test|fixture)\\.ts$' },
});

const problems = output.summary.violations.map(({ rule, from, to }) => `${rule.name}: ${from} -> ${to}`);
for (const folder of readdirSync('src')) {
  if (!PARTS.includes(folder)) problems.push(`src/${folder} is not one of the parts`);
}
// With a TypeScript that it does not support, dependency-cruiser reads nothing and reports success.
if (output.summary.totalCruised === 0) problems.push('no module was read');

console.log(problems.join('\n') || `Imports point down in ${output.summary.totalCruised} modules.`);
process.exitCode = problems.length > 0 ? 1 : 0;
