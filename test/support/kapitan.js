// Project Syn catalogs: written by the tests, or compiled by the real Kapitan when that is on PATH.
import { createHash } from 'node:crypto';
import { onPath } from './tools.js';
import { base64 } from './workspace.js';

export const KAPITAN = onPath('kapitan');
/** The command of Project Syn's plugin. It runs in `manifests/INSTANCE`. */
export const REVEAL = ['refs', '--reveal', '--refs-path', '../../refs/', '--file', './'];
export const MOUNT = 'clusters/kv';

/** Writes the ref file for `SECRET/KEY` as Commodore does, and returns its tag. */
export function writeRef(workspace, path, parameters, fields = {}) {
  const data = base64(path.replace(/\/(?=[^/]+$)/, ':'));
  const vault_params = { auth: 'token', engine: 'kv-v2', mount: MOUNT, ...parameters };
  workspace.write({ [`refs/${path}`]: { data, encoding: 'original', type: 'vaultkv', vault_params, ...fields } });
  return `?{vaultkv:${path}:${createHash('sha256').update(`${path}${data}`).digest('hex').slice(0, 8)}}`;
}

/** The source form of the tag for `SECRET/KEY`, for which Kapitan makes a ref file and a value in Vault. */
export function sourceTag(path, functions = 'random:str') {
  return `?{vaultkv:${path}:${MOUNT}:${path.replace(/\/(?=[^/]+$)/, ':')}||${functions}}`;
}

/** Has Kapitan compile `files` into `compiled/app/`, and their ref files into `refs/`. */
export async function compileCatalog(workspace, vault, files) {
  const kapitan = {
    vars: { target: 'app' },
    secrets: { vaultkv: { VAULT_ADDR: vault.address, auth: 'token', engine: 'kv-v2', mount: MOUNT } },
    compile: [{ input_type: 'jinja2', input_paths: ['templates'], output_path: '.' }],
  };
  workspace.write({ 'inventory/targets/app.yml': { parameters: { kapitan } }, 'inventory/classes/.gitkeep': '' });
  for (const [name, text] of Object.entries(files)) workspace.write({ [`templates/${name}`]: text });
  const { status, stdout, stderr } = await workspace.run(KAPITAN, ['compile'], { env: vault.env });
  if (status !== 0) throw new Error(`kapitan compile failed:\n${stdout}${stderr}`);
}
