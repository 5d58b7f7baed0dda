// The installed command. Compiling would take a fifth of a short render, so the build stores V8's bytecode beside each
// chunk of the program, and a run loads only the chunks that it needs. Another version of Node refuses the bytecode,
// and compiles as usual.
import { readFileSync } from 'node:fs';
import { Script } from 'node:vm';

/** The folder of chunks. Its name is a hash of them, because V8 checks only that a source's length fits its bytecode. */
declare const CHUNKS: string;

const modules = new Map<string, { exports: unknown }>();

function load(name: string): unknown {
  if (!name.endsWith('.js')) return require(name);
  const module = modules.get(name) ?? { exports: {} };
  if (modules.has(name)) return module.exports;
  modules.set(name, module);

  const filename = `${__dirname}/${CHUNKS}/${name}`;
  const cachedData = readFileSync(`${filename}.bytecode`);
  new Script(readFileSync(filename, 'utf8'), { filename, cachedData }).runInThisContext()(load, module);
  return module.exports;
}

load('./main.js');
