import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { installTools, ROOT } from './tools.js';

export default function setup() {
  execFileSync(process.execPath, ['scripts/build.js'], { cwd: ROOT, stdio: 'inherit' });
  const missing = installTools();
  if (missing.length === 0) return undefined;

  const suites = readdirSync(ROOT, { recursive: true })
    .filter((path) => /^(src|test)\/.*\.test\.ts$/.test(path))
    .filter((path) => missing.some((name) => readFileSync(join(ROOT, path), 'utf8').includes(`'${name}'`)));
  const message = [
    `NOT INSTALLED: ${missing.join(', ')}. Put them on PATH, or install micromamba, mamba or conda.`,
    'These suites CANNOT RUN, in whole or in part:',
    ...suites.map((path) => `  ${path}`),
  ].join('\n');
  if (process.env.CI === 'true') throw new Error(message);
  const announce = () => console.error(`\n${'!'.repeat(100)}\n${message}\n${'!'.repeat(100)}\n`);
  announce();
  return announce;
}
