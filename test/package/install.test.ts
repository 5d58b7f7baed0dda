// The package as a user gets it: installed outside the checkout, with nothing but Node on PATH.
import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, it } from 'vitest';
import { callPlugin } from '../support/checkout-server.js';
import { startGateway } from '../support/gateway.js';
import { settingsIn } from '../support/projects.js';
import { freePort } from '../support/servers.js';
import { QUIET, ROOT } from '../support/tools.js';
import { find, parseObjects, secretValues, Workspace } from '../support/workspace.js';

const { name, version } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));

function npm(cwd: string, ...args: string[]): string {
  const env = Object.fromEntries(
    Object.entries(process.env).filter(([key]) => !/^npm_(?!config_(registry|userconfig))/.test(key)),
  );
  return execFileSync('npm', [...args, '--silent', '--no-audit', '--no-fund'], {
    cwd,
    env: { ...env, ...QUIET },
    encoding: 'utf8',
  }).trim();
}

const tarball = (folder: string): string => join(folder, npm(ROOT, 'pack', '--pack-destination', folder));
const gitUrl = (): string => `git+${pathToFileURL(ROOT)}`;

it.for([
  ['npm pack', tarball, ['--global', '--prefix', '.'], 'lib/node_modules', 'bin'],
  ['the last commit, as a git URL', gitUrl, [], 'node_modules', 'node_modules/.bin'],
  ['that URL, with --global', gitUrl, ['--global', '--install-links', '--prefix', '.'], 'lib/node_modules', 'bin'],
] as const)(
  'renders the quickstart when installed from %s',
  async ([, sourceIn, flags, modules, bin], { onTestFinished }) => {
    const workspace = new Workspace().write({ 'package.json': {} });
    onTestFinished(() => workspace.remove());
    npm(workspace.repo, 'install', ...flags, sourceIn(workspace.base));

    const [installed, purser] = [join(workspace.repo, modules, name), join(workspace.repo, bin, 'purser')];
    const quickstart = join(installed, 'examples/quickstart');
    const env = { SOPS_AGE_KEY_FILE: join(quickstart, 'throwaway-key.txt') };
    const { status, stdout, stderr } = await workspace.run(purser, ['render', quickstart], { env });
    expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
    expect(secretValues(find(parseObjects(stdout), 'Secret'))).toMatchObject({
      password: 'correct horse battery staple',
    });

    // The gateway starts its workers through the installed command, and they load libraries of their own.
    const settings = { ...workspace.env, ...settingsIn(workspace, { tenancy: { mode: 'single' } }) };
    const gateway = await startGateway(`127.0.0.1:${await freePort()}`, settings, [], purser);
    onTestFinished(() => gateway.stop());
    const files = { bytes: execFileSync('tar', ['-cz', '-C', quickstart, '.']), appRelPath: '.' };
    const { announcements } = await callPlugin(
      join(gateway.sockets, 'purser.sock'),
      'GetParametersAnnouncement',
      files,
    );
    expect(announcements).not.toHaveLength(0);

    expect((await workspace.run(purser, ['--version'])).stdout).toBe(`purser ${version}\n`);
    expect(readdirSync(join(workspace.repo, modules)).filter((entry) => !entry.startsWith('.'))).toEqual([name]);
    expect(existsSync(join(installed, 'settings.schema.json'))).toBe(true);
  },
);
