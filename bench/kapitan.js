// Revealing a catalog, beside Kapitan when that is on PATH.
import { deepStrictEqual } from 'node:assert';
import { KAPITAN, MOUNT, REVEAL, writeRef } from '../test/support/kapitan.js';
import { startVault } from '../test/support/vault.js';
import { parseObjects, Workspace } from '../test/support/workspace.js';
import { medians, ms, output, purser } from './measure.js';

const REFERENCES = 50;

export async function run() {
  const vault = await startVault();
  const workspace = new Workspace({ env: { VAULT_ADDR: vault.address } }).write({
    '../home/.vault-token': vault.token,
  });
  try {
    await vault.mountKv2(MOUNT);
    return [await compare(workspace, vault, 10), await compare(workspace, vault, REFERENCES)];
  } finally {
    workspace.remove();
    await vault.stop();
  }
}

async function compare(workspace, vault, secrets) {
  const keys = Array.from({ length: REFERENCES / secrets }, (_, index) => `key${index}`);
  const cwd = `manifests/over-${secrets}`;
  for (let index = 0; index < secrets; index++) {
    const path = `${cwd}/app${index}`;
    const data = Object.fromEntries(keys.map((key) => [key, `value-${index}-${key}`]));
    await vault.api('POST', `${MOUNT}/data/${path}`, { data });
    const lines = keys.map((key) => `  ${key}: ${writeRef(workspace, `${path}/${key}`, { addr: vault.address })}\n`);
    const head = `apiVersion: v1\nkind: Secret\nmetadata:\n  name: app${index}\nstringData:\n`;
    workspace.write({ [`${path}.yaml`]: head + lines.join('') });
  }

  const name = `${REFERENCES} Kapitan references over ${secrets} secrets: Kapitan's time over Purser's`;
  const target = 'at least 10x';
  const commands = [
    purser(REVEAL, { cwd }),
    ...(KAPITAN ? [{ program: KAPITAN, args: REVEAL, options: { cwd } }] : []),
  ];
  const [own, theirs] = await medians(workspace, commands, 5);
  if (!KAPITAN) return { name, figure: 'not run', target, detail: `${ms(own)}; kapitan is not on PATH` };

  const byName = async (command) =>
    Object.fromEntries(parseObjects(await output(workspace, command)).map((object) => [object.metadata.name, object]));
  deepStrictEqual(await byName(commands[0]), await byName(commands[1]));
  return { name, ratio: theirs / own, target, detail: `${ms(own)}, against ${ms(theirs)}` };
}
