import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { serveChart } from '../../support/chart-repository.js';
import { chartYaml, DUMP, dumped, withSettings } from '../../support/charts.js';
import { HELMS } from '../../support/effort.js';
import { lacks } from '../../support/tools.js';
import { Workspace } from '../../support/workspace.js';

const LOGIN = { username: 'reader', password: 'hunter:2 "x"' };

for (const helm of HELMS) {
  describe.skipIf(lacks(helm))(`missing dependencies, with ${helm}`, () => {
    const workspace = new Workspace({ helm }).chart('common', { 'values.yaml': 'size: 1', 'dump.yaml': DUMP });
    let server: Awaited<ReturnType<typeof serveChart>>;
    beforeAll(async () => {
      await workspace.run('helm', ['package', 'common', '-d', '..']);
      const archive = readFileSync(join(workspace.base, 'common-1.0.0.tgz'));
      server = await serveChart({ name: 'common', version: '1.0.0', archive, ...LOGIN });
    });
    afterAll(async () => {
      await server.stop();
      workspace.remove();
    });

    const dependingOn = (folder: string, repositories: Record<string, string>) => {
      const dependencies = Object.entries(repositories).map(([alias, repository]) => ({
        name: 'common',
        version: '1.x',
        alias,
        repository,
      }));
      workspace.chart(folder, {
        'Chart.yaml': chartYaml(folder, { dependencies }),
        'values.yaml': 'first: { size: 2 }',
      });
      return ['render', folder];
    };
    const listing = () => readdirSync(workspace.repo, { recursive: true }).sort();

    it('builds file:// ones, with and without Chart.lock, and leaves the checkout as it was', async () => {
      const args = dependingOn('local', { first: 'file://../common', second: 'file://../common' });
      const before = listing();
      const objects = await workspace.objects(args);
      expect([dumped(objects, 'first').size, dumped(objects, 'second').size]).toEqual([2, 1]);
      expect(listing()).toEqual(before);

      await workspace.run('helm', ['dependency', 'update', 'local']);
      rmSync(join(workspace.repo, 'local/charts'), { recursive: true });
      expect(await workspace.objects(args)).toEqual(objects);
      expect(await workspace.failure(dependingOn('local', { third: 'file://../common' }))).toContain('out of sync');
    });

    it.for(['url', 'name', 'oci'] as const)("fetches one by %s with the operator's credentials", async (way) => {
      const registry = `${server.url.replace('http', 'oci')}/team`;
      workspace.write({ '../password': `${LOGIN.password}\n` });
      const repositories = [
        { name: 'ours', url: `${server.url}/charts`, ...LOGIN },
        { url: registry, username: LOGIN.username, passwordFile: join(workspace.base, 'password'), plainHttp: true },
      ];
      const env = withSettings(workspace, { helm: { repositories }, allowRemote: false });
      const args = dependingOn(way, { first: { url: `${server.url}/charts`, name: '@ours', oci: registry }[way] });
      expect(dumped(await workspace.objects(args, { env }), 'first').size).toBe(2);
    });

    if (helm === 'helm3') return;

    it('says that a login was refused, without the password', async () => {
      const env = withSettings(workspace, {
        helm: { repositories: [{ url: server.url, ...LOGIN, password: 'hunter3' }] },
      });
      const message = await workspace.failure(dependingOn('refused', { first: `${server.url}/charts` }), { env });
      expect(message).toContain('401');
      expect(message).not.toContain('hunter');
    });

    it('downloads only what allowRemote lists, and sends no credentials there', async () => {
      const args = dependingOn('other', { first: `${server.url}/other` });
      const helm = { repositories: [{ url: `${server.url}/charts`, ...LOGIN }] };
      server.requests.length = 0;
      const message = await workspace.failure(args, {
        env: withSettings(workspace, { helm, allowRemote: [`${server.url}/oth`] }),
      });
      expect(message).toContain('allowRemote');
      expect(server.requests).toEqual([]);

      await workspace.failure(args, { env: withSettings(workspace, { helm, allowRemote: [`${server.url}/other`] }) });
      expect(server.requests).toContainEqual({ url: '/other/index.yaml', hasCredentials: false });
    });

    it("does not lend a registry's login to a path that the operator did not list", async () => {
      const host = server.url.replace('http', 'oci');
      const env = withSettings(workspace, {
        helm: { repositories: [{ url: `${host}/team`, ...LOGIN, plainHttp: true }] },
      });
      const args = dependingOn('mixed', { first: `${host}/team`, second: `${host}/others` });
      expect(await workspace.failure(args, { env })).toContain('different logins');
    });
  });
}
