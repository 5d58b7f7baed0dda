// What the gateway says, and keeps quiet about, when its surroundings are wrong.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { afterAll, describe, expect, it } from 'vitest';
import { startGateway } from '../../support/gateway.js';
import { call, manifestRequest, startRepoServer } from '../../support/grpc.js';
import { configMapOf, settingsIn } from '../../support/projects.js';
import { eventually, listen } from '../../support/servers.js';
import { lacks } from '../../support/tools.js';
import { startVault } from '../../support/vault.js';
import { Workspace } from '../../support/workspace.js';

const RESPONSE = { manifests: [JSON.stringify(configMapOf({ a: 'b' }))] };
const workspace = new Workspace();
const repoServer = await startRepoServer({ GenerateManifest: () => RESPONSE });
const running = [repoServer];
const kept = async (starting) => running[running.push(await starting) - 1] as Awaited<typeof starting>;
afterAll(async () => {
  await Promise.all(running.map((server) => server.stop()));
  workspace.remove();
});

function gatewayWith(settings: object, ...flags: string[]) {
  const env = { ...workspace.env, ...settingsIn(workspace, { tenancy: { mode: 'single' }, ...settings }) };
  return kept(startGateway(repoServer.address, env, ['--upstream-plaintext', ...flags]));
}

const render = ({ address }, options = {}) =>
  call(address, 'GenerateManifest', manifestRequest('red', { path: '.' }), options);

describe.concurrent('the gateway', () => {
  it.skipIf(lacks('vault'))('warns at its start of each store that it cannot use, and serves', async () => {
    const vault = await kept(startVault());
    const website = await kept(listen(createServer((_request, response) => response.end('<h1>Welcome</h1>'))));
    const broken = await kept(listen(createServer((request) => request.destroy())));
    const at = (address: string) => ({ type: 'vault', address });
    const gateway = await gatewayWith({
      stores: {
        good: at(vault.address),
        each: at(`${website.url}/{project}`),
        website: at(website.url),
        scheme: at(vault.address.replace('http', 'https')),
        bare: at(new URL(vault.address).host),
        aws: { type: 'awsssm', endpoint: broken.url },
      },
      projects: { red: { stores: { each: { address: broken.url } } } },
    });
    const warnings = () => gateway.entries().filter(({ msg }) => msg.includes('a store cannot be used'));
    expect(await render(gateway)).toEqual(RESPONSE);
    await eventually(() => warnings().length >= 5, 'the warnings');

    expect(Object.fromEntries(warnings().map(({ store, project, error }) => [[store, project], error]))).toEqual({
      'website,': expect.stringContaining('does not answer as Vault does'),
      'scheme,': expect.stringContaining('Check the address, the CA'),
      'bare,': expect.stringContaining('not an http or https URL'),
      'aws,': expect.stringContaining('ECONNRESET'),
      'each,red': expect.stringContaining('ECONNRESET'),
    });
  });

  it.each([[[]], [['--plaintext']]])('with %j logs a client that fails, and no TCP probe', async (flags) => {
    const gateway = await gatewayWith({}, ...flags);
    const refusals = () => gateway.entries().filter(({ msg }) => msg === 'refused a connection');
    // A probe closes its connection, or resets it as the kubelet does.
    for (const hangUp of ['end', 'destroy', 'resetAndDestroy']) {
      const socket = connect(gateway.port, '127.0.0.1').resume();
      await once(socket, 'connect');
      await once(socket[hangUp](), 'close');
    }
    await render(gateway, { tls: flags.length > 0 ? false : undefined });
    await eventually(() => gateway.log().includes('finished call'), 'the log of the call');
    expect(refusals()).toEqual([]);

    await expect(render(gateway, { tls: flags.length > 0 ? undefined : false })).rejects.toThrow('UNAVAILABLE');
    await eventually(() => refusals().length > 0, 'the log of the refusal', 20_000);
  });

  it('goes on when its log cannot be written', async () => {
    const gateway = await gatewayWith({});
    gateway.child.stderr.destroy();
    for (let count = 0; count < 3; count++) expect(await render(gateway)).toEqual(RESPONSE);
  });
});
