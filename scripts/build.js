// Bundles the command into dist/. Every render pays for what it loads, so the program is split into chunks, and
// libraries that few renders need go into files of their own.
import { createHash } from 'node:crypto';
import { chmod, mkdir, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { Script } from 'node:vm';
import { build, transform } from 'esbuild';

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

// esbuild splits only ES modules, which load more slowly, so each chunk is then turned into a CommonJS function.
const { outputFiles } = await build({
  ...options,
  entryPoints: ['./src/cli/main.ts'],
  format: 'esm',
  splitting: true,
  supported: {},
  outExtension: {},
  legalComments: 'inline',
  plugins: [separateLibraries],
  write: false,
});
const { minify, platform, target, format, supported } = options;
const asFunction = {
  minify,
  platform,
  target,
  format,
  supported,
  banner: '(function (require, module) {',
  footer: '})',
};
const hash = createHash('sha256').update(outputFiles.map(({ text }) => text).join());
const chunks = `chunks-${hash.digest('hex').slice(0, 8)}`;
await mkdir(join(staging, chunks), { recursive: true });
for (const { path, text } of outputFiles) {
  const { code } = await transform(text, asFunction);
  await writeFile(join(staging, chunks, basename(path)), code);
  await writeFile(join(staging, chunks, `${basename(path)}.bytecode`), bytecodeOf(code, basename(path)));
}
await build({
  ...options,
  entryPoints: { purser: './src/cli/launch.ts' },
  banner: { js: '#!/usr/bin/env node' },
  define: { CHUNKS: JSON.stringify(chunks) },
});
await build({ ...options, entryPoints: libraries, mainFields: ['main'], conditions: ['require'] });
await chmod(join(staging, 'purser.cjs'), 0o755);

// Renaming, with the command last, keeps one that starts during a build from reading half a file.
const files = (await readdir(staging, { recursive: true })).filter((file) => file.includes('.'));
for (const file of files.sort()) {
  await mkdir(dirname(join('dist', file)), { recursive: true });
  await rename(join(staging, file), join('dist', file));
}
await rm(staging, { recursive: true });
for (const file of await readdir('dist')) {
  if (file.startsWith('chunks-') && file !== chunks) await rm(join('dist', file), { recursive: true, force: true });
}

/** V8 compiles a function when it is first called, unless told otherwise. */
function bytecodeOf(code, filename) {
  setFlagsFromString('--no-lazy');
  const script = new Script(code, { filename });
  setFlagsFromString('--lazy');
  return script.createCachedData();
}
