// What the gateway makes of the files that reach its socket. src/serve/plugin/archive.test.ts has every kind of entry.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { afterAll, afterEach, beforeAll, describe, expect, it } from 'vitest';
import { DUMP, dumped, withSettings } from '../../support/charts.js';
import { callPlugin, startPod } from '../../support/checkout-server.js';
import { eventually } from '../../support/servers.js';
import { lacks } from '../../support/tools.js';
import { Workspace } from '../../support/workspace.js';
import { expectClearError } from '../faults/scene.ts';

const STABLE = { parameters: [{ name: 'purser.stable', value: 'true' }] };

describe.skipIf(lacks('helm'))("the gateway's socket", () => {
  const workspace = new Workspace().chart('dump', { 'secret.yaml': DUMP, './noise': randomBytes(50_000) });
  const env = withSettings(workspace, { options: { newInstall: true } });
  let pod: Awaited<ReturnType<typeof startPod>>;
  let pack: (folder: string) => { bytes: Buffer };
  let applications = 0;

  /** The chart, with an entry that `tar` makes from these arguments. */
  const withEntry = (...args: string[]) => ({
    bytes: execFileSync('tar', ['-czP', '-C', join(workspace.repo, 'dump'), '.', ...args], { stdio: 'pipe' }),
  });
  /** The header of a file of 5 GiB, without its content. */
  const hugeHeader = () =>
    execFileSync('sh', ['-c', 'truncate -s 5G huge && tar -c huge | head -c 512; rm huge'], { cwd: workspace.base });

  beforeAll(async () => {
    pod = await startPod(workspace, env);
    pack = pod.repoServer.pack;
    symlinkSync(workspace.base, join(workspace.base, 'absolute'));
  });
  afterEach(async () => {
    Object.assign(pod.repoServer, { pack, requests: [] });
    await eventually(() => readdirSync(join(pod.workFolder, 'purser')).length === 0, 'the files to be removed');
  });
  afterAll(async () => {
    await pod?.stop();
    workspace.remove();
  });

  describe.each<[string, (bytes: Buffer) => object, RegExp]>([
    ['is announced as too large', (bytes) => ({ bytes, size: 3 * 2 ** 30 }), /more than 2 GiB packed/],
    ['is larger than announced', (bytes) => ({ bytes, size: 100 }), /is damaged/],
    ['would unpack to too much', () => ({ bytes: gzipSync(hugeHeader()) }), /4 GiB unpacked/],
    ['has another checksum', (bytes) => ({ bytes, checksum: '0'.repeat(64) }), /is damaged/],
    ['is cut short', (bytes) => ({ bytes: bytes.subarray(0, 20_000) }), /is damaged/],
    ['is no gzip', (bytes) => ({ bytes: gunzipSync(bytes) }), /is damaged/],
    ['has a name that leads outside', () => withEntry('../../settings.json'), /settings.json" .* leads outside/],
    ['has an absolute link', () => withEntry('-C', workspace.base, 'absolute'), /"[\w/]*absolute" .* leads outside/],
  ])('with an archive that %s', (_name, spoil, message) => {
    it.each([
      ['a stable chart', { helm: STABLE }],
      ['a plugin source', { plugin: { name: 'purser' } }],
      ['a chart that may hold a reference', {}],
    ])('fails %s', async (_kind, block) => {
      pod.repoServer.pack = (folder: string) => spoil(pack(folder).bytes);

      expectClearError(await pod.failure({ path: 'dump', ...block }, { appName: `shop${applications++}` }), message);
    });
  });

  it('renders at the next call once the archive is whole', async () => {
    const source = { path: 'dump', helm: { ...STABLE, values: 'a: 1' } };
    pod.repoServer.pack = () => ({ bytes: Buffer.from('damaged') });
    await pod.failure(source);
    pod.repoServer.pack = pack;

    expect(dumped(await pod.objects(source), 'dump')).toEqual({ a: 1 });
    expect(pod.repoServer.requests.filter(({ source }) => !source.plugin)).toEqual([]);
  });

  it('reads files with long and non-ASCII names', async () => {
    const name = `${'größe/'.repeat(30)}配置 ${'n'.repeat(200)}.yaml`;
    workspace.chart('名前/names', { 'secret.yaml': DUMP, [name]: 'a: found' });

    const objects = await pod.objects({ path: '名前/names', helm: { ...STABLE, valueFiles: [name] } });
    expect(dumped(objects, 'names')).toEqual({ a: 'found' });
  });

  it("asks for the whole repository if a link leaves the chart's folder", async () => {
    workspace.chart('linked', { 'secret.yaml': DUMP }).write({ 'shared/values.yaml': 'a: shared' });
    symlinkSync('../shared/values.yaml', join(workspace.repo, 'linked/values.yaml'));

    expect(dumped(await pod.objects({ path: 'linked', helm: STABLE }), 'linked')).toEqual({ a: 'shared' });
    expect(pod.repoServer.requests.map(({ generatePaths }) => generatePaths)).toEqual(['/linked', undefined]);
  });

  it('renders nothing for a call that the gateway has not asked for', async () => {
    const delivery = { ...pack(workspace.repo), appRelPath: 'dump', env: { ARGOCD_APP_PROJECT_NAME: 'red' } };
    const { manifests } = await callPlugin(join(pod.repoServer.sockets, 'purser.sock'), 'GenerateManifest', delivery);

    expect(manifests.map((text: string) => JSON.parse(text).envelope)).toEqual([{ outcome: 'unexpected' }]);
  });

  it("announces a chart's parameters, and refuses a damaged archive there too", async () => {
    const announce = (archive: object) =>
      callPlugin(join(pod.repoServer.sockets, 'purser.sock'), 'GetParametersAnnouncement', {
        ...archive,
        appRelPath: 'dump',
      });

    expect((await announce(pack(workspace.repo))).announcements).toContainEqual({ name: 'valueFiles' });
    await expect(announce({ bytes: Buffer.from('damaged') })).rejects.toThrow('is damaged');
  });

  it.each([
    ['is missing', 'absent'],
    ['has too long a path for a socket', 'x'.repeat(110)],
  ])('stops the start if its folder %s', async (_name, folder) => {
    mkdirSync(join(workspace.base, 'x'.repeat(110)), { recursive: true });
    const starting = startPod(workspace, { ...env, ARGOCD_PLUGINSOCKFILEPATH: join(workspace.base, folder) });

    await expect(starting.then((started) => started.stop())).rejects.toThrow(
      /cannot serve the plugin's socket.*\n {2}next: /,
    );
  });

  it('starts only if the repo-server keeps nothing but .git from plugins', async () => {
    const start = (globs: string) =>
      startPod(workspace, { ...env, ARGOCD_REPO_SERVER_PLUGIN_TAR_EXCLUSIONS: globs }).then((started) =>
        started.stop(),
      );

    await start('.git/*; .github');
    await expect(start('.git/*;templates/*')).rejects.toThrow('the repo-server keeps templates/* from plugins');
  });
});
