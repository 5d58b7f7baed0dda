// npm runs this for `npm ci`, `npm pack` and an install from a git URL. With --global, or before the first `npm ci`,
// it has not installed what the build needs.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';

if (!existsSync('node_modules/esbuild')) {
  const args = [
    'ci',
    '--global=false',
    '--prefix=.',
    '--include=dev',
    '--ignore-scripts',
    '--dry-run=false',
    '--silent',
  ];
  execFileSync(process.execPath, [process.env.npm_execpath, ...args], { stdio: ['ignore', 'ignore', 'inherit'] });
}
await import('./build.js');
