// The installed command. Compiling the bundle would take a fifth of a short render, so the build stores V8's bytecode
// beside it. Another version of Node refuses that, and compiles as usual.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Script } from 'node:vm';

/** The bundle's name. It holds a hash of the content, because V8 checks only that the length fits the bytecode. */
declare const BUNDLE: string;

const filename = join(__dirname, `${BUNDLE}.js`);
const cachedData = readFileSync(join(__dirname, `${BUNDLE}.bytecode`));
new Script(readFileSync(filename, 'latin1'), { filename, cachedData }).runInThisContext()(require);
