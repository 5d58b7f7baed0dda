import { execFileSync } from 'node:child_process';
import { QUIET, tool } from './tools.js';

/** A new age key, and the real sops to encrypt to it. */
export function newSopsKey() {
  const run = (name, args, input) =>
    execFileSync(tool(name), args, { input, env: QUIET, encoding: 'utf8', stdio: 'pipe' });
  const key = run('age-keygen', []);
  const recipient = /age1\w+/.exec(key)[0];
  return {
    key,
    recipient,
    /** Writes `content` encrypted to `name` in the workspace, and returns that text. `name` chooses the format. */
    encrypt(workspace, name, content, ...flags) {
      workspace.write({ [name]: content });
      const age = flags.includes('--age') ? [] : ['--age', recipient];
      const encrypted = run('sops', ['--encrypt', ...age, ...flags, `${workspace.repo}/${name}`]);
      workspace.write({ [name]: encrypted });
      return encrypted;
    },
  };
}
