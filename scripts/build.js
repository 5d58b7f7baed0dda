// Bundles the command into dist/. Every render pays for parsing the main bundle, so libraries that few renders
// need go into files of their own, which are loaded with the first module that imports them.
import { chmod, mkdir, readdir, rename, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { build } from 'esbuild';

const ALWAYS_NEEDED = /^(js-yaml|zod\/mini|fastest-levenshtein|proxy-from-env)$/;
const staging = `dist/.staging-${process.pid}`;
const options = {
  bundle: true,
  minify: true,
  platform: 'node',
  target: 'node20.19',
  format: 'cjs',
  legalComments: 'linked',
  supported: { 'dynamic-import': false },
  outdir: staging,
  outExtension: { '.js': '.cjs' },
  logLevel: 'warning',
};

const libraries = {};
const separateLibraries = {
  name: 'separate-libraries',
  setup(bundler) {
    bundler.onResolve({ filter: /^[^.]/ }, ({ path, importer }) => {
      if (path.startsWith('node:') || ALWAYS_NEEDED.test(path) || importer.includes('node_modules')) return undefined;
      const name = `libraries/${path.replaceAll('/', '-')}`;
      libraries[name] = path;
      return { path: `./${name}.cjs`, external: true };
    });
  },
};

await build({
  ...options,
  entryPoints: { purser: './src/cli/main.ts' },
  banner: { js: '#!/usr/bin/env node' },
  plugins: [separateLibraries],
});
await build({ ...options, entryPoints: libraries, mainFields: ['main'], conditions: ['require'] });
await chmod(join(staging, 'purser.cjs'), 0o755);

// Renaming keeps a command that starts during a build from reading half a file.
for (const file of await readdir(staging, { recursive: true })) {
  if (!/\.(cjs|txt)$/.test(file)) continue;
  await mkdir(dirname(join('dist', file)), { recursive: true });
  await rename(join(staging, file), join('dist', file));
}
await rm(staging, { recursive: true });
