import { afterAll, describe, expect, it } from 'vitest';
import { argoCdEnv, configMapOf, GENERATE, secretOf, settingsIn } from '../support/projects.js';
import { Workspace } from '../support/workspace.js';

const RESTART = { 'purser/on-change': 'restart' };
const container = (more: object) => ({ containers: [{ name: 'main', ...more }] });
const ALL_OF_IT = container({ envFrom: [{ secretRef: { name: 'db' } }] });

function workload(
  name: string,
  pod: object,
  { kind = 'Deployment', annotations = RESTART as object, namespace = '' } = {},
) {
  const apiVersion = kind === 'Rollout' ? 'argoproj.io/v1alpha1' : 'apps/v1';
  return { apiVersion, kind, metadata: { name, namespace, annotations }, spec: { template: { spec: pod } } };
}

const WORKLOADS = [
  workload('env-from', ALL_OF_IT),
  workload('key', container({ env: [{ valueFrom: { secretKeyRef: { name: 'db', key: 'user' } } }] }), {
    kind: 'StatefulSet',
  }),
  workload(
    'volume',
    { volumes: [{ secret: { secretName: 'db', items: [{ key: 'password' }] } }] },
    { kind: 'DaemonSet' },
  ),
  workload(
    'projected',
    { volumes: [{ projected: { sources: [{ configMap: { name: 'db' } }] } }] },
    { kind: 'Rollout' },
  ),
  workload('init', { initContainers: [{ env: [{ valueFrom: { configMapKeyRef: { name: 'db', key: 'host' } } }] }] }),
  workload('elsewhere', ALL_OF_IT, { namespace: 'other' }),
  workload('silent', ALL_OF_IT, { annotations: {} }),
  workload('refusing', ALL_OF_IT, { annotations: { 'purser/on-change': 'none' } }),
  workload('lender', ALL_OF_IT, { annotations: {} }),
  { ...workload('borrower', {}, { kind: 'Rollout' }), spec: { workloadRef: { kind: 'Deployment', name: 'lender' } } },
];

describe('the restart policy', () => {
  const workspace = new Workspace();
  afterAll(() => workspace.remove());

  const stampsIn = (objects): Record<string, string> =>
    Object.fromEntries(
      objects
        .map(({ metadata, spec }) => [metadata.name, spec?.template?.metadata?.annotations['purser/fingerprint']])
        .filter(([, stamp]) => stamp),
    );
  const inputWith = ({ user = 'shop', password = 'one', host = 'db.example', unused = 'a' }) =>
    [secretOf({ user, password }, 'db'), configMapOf({ host }, 'db'), secretOf({ unused }, 'unused'), ...WORKLOADS]
      .map((object) => JSON.stringify(object))
      .join('\n---\n');
  const stamps = async (values = {}, ...flags: string[]) =>
    stampsIn(await workspace.objects(['render', '-', '-n', 'shop', ...flags], { input: inputWith(values) }));

  it.each([
    [{}, []],
    [{ unused: 'b' }, []],
    [{ password: 'two' }, ['env-from', 'volume', 'lender']],
    [{ user: 'other' }, ['env-from', 'key', 'lender']],
    [{ host: 'moved.example' }, ['projected', 'init']],
  ])('after the change %j, restarts %j', async (change, expected) => {
    const [before, after] = [await stamps(), await stamps(change)];
    expect(Object.keys(before)).toEqual(['env-from', 'key', 'volume', 'projected', 'init', 'lender']);
    expect(Object.keys(after).filter((name) => after[name] !== before[name])).toEqual(expected);
  });

  it('covers a whole application by the option, except a workload that says none', async () => {
    const stamped = Object.keys(await stamps({}, '--on-change=restart'));
    expect(stamped).toContain('silent');
    expect(stamped).not.toContain('refusing');
  });

  it('gives a stamp that depends on the key in the state, and on the project', async () => {
    const all = [await stamps(), await stamps({}, '--state-dir=../other-state'), await stamps({}, '--project=blue')];
    expect(new Set(all.map(({ key }) => key)).size).toBe(3);
  });

  it('takes the option as a plugin parameter, and stamps no uploaded files', async () => {
    workspace.write({ 'app/all.yaml': inputWith({}) });
    const settings = settingsIn(workspace, { tenancy: { mode: 'single' }, state: { directory: 'state' } });
    const env = { ...settings, ...argoCdEnv('red', 'shop', [{ name: 'onChange', string: 'restart' }]) };
    const render = async (more = {}) =>
      stampsIn(await workspace.objects(GENERATE, { cwd: 'app', env: { ...env, ...more } }));

    expect(await render()).toHaveProperty('silent');
    expect(await render({ ARGOCD_APP_REVISION: 'streamed' })).toEqual({});
  });

  it('refuses an annotation that is misspelt, or only on the pod template', async () => {
    const misspelt = workload('typo', ALL_OF_IT, { annotations: { 'purser/onChange': 'restart' } });
    const template = { metadata: { annotations: { 'purser/on-change': 'restart' } } };
    for (const object of [misspelt, { ...misspelt, metadata: { name: 'low' }, spec: { template } }]) {
      expect(await workspace.failure(['render', '-'], { input: JSON.stringify(object) })).toContain(
        'has no effect here',
      );
    }
  });

  it('refuses an annotation that it does not know', async () => {
    const input = JSON.stringify(workload('typo', ALL_OF_IT, { annotations: { 'purser/on-change': 'Restart' } }));
    expect(await workspace.failure(['render', '-'], { input })).toMatch(
      /neither restart nor none\n {2}at: Deployment\/typo/,
    );
  });
});
