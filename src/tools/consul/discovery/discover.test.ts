import { expect, test, vi } from 'vitest';
import { addressOf, discovery } from './discover.ts';

const context = { env: {}, signal: new AbortController().signal };

test('names and addresses get the port that they lack', async () => {
  const values = ['consul.example', ' 10.0.0.1:8501', '::1', '[::2]:9', '[::3]', 'consul.example'];
  const expected = ['consul.example:80', '10.0.0.1:8501', '[::1]:80', '[::2]:9', '[::3]:80'];
  expect(await discovery(values, 80, context)()).toEqual(expected);
});

test.each([
  [['https://consul'], 'not a host name'],
  [['a', 'user:hunter2@consul'], 'number 2 is not a host name'],
  [['a,b'], 'not a host name'],
  [['a:99999'], 'not a host name'],
  [[''], 'not a host name'],
  [['a', 'provider=k8s'], 'the only -server-address'],
  [['region=hunter2'], 'names no provider'],
  [['exec= '], 'names no program'],
  [['exec=KEY=hunter2 find'], 'names no program'],
])('%j is refused', (values, message) => {
  expect(() => discovery(values, undefined, context)).toThrow(message);
});

test.each([
  ['provider=digitalocean region=a api_token=hunter2', ['api_token']],
  ['provider=aliyun access_key_id=hunter2 access_key_secret=hunter2', ['access_key_id', 'access_key_secret']],
  ['provider=scaleway hunter2token=a', ['a credential']],
  ['provider=linode api_token=hunter2', []],
])('%s gets notices for %j', (text, keys) => {
  const warn = vi.fn();
  discovery([text], undefined, { ...context, log: { warn } });
  expect(warn.mock.calls).toEqual(keys.map((key) => [expect.stringContaining(`takes ${key} only`)]));
  expect(warn.mock.calls.join()).not.toContain('hunter2');
});

test('a key that a built-in provider does not take is refused', async () => {
  await expect(discovery(['provider=k8s namespace=a label=b'], undefined, context)()).rejects.toThrow('pair 3');
});

test('pods are chosen as go-discover chooses them', () => {
  const pod = (status = {}, port?: string) => ({
    metadata: { annotations: { 'consul.hashicorp.com/auto-join-port': port } },
    spec: { containers: [{ ports: [{ name: 'api', containerPort: 1, hostPort: 2 }] }] },
    status: { phase: 'Running', podIP: 'pod', hostIP: 'host', ...status },
  });
  expect(addressOf(pod({ conditions: [{ type: 'Ready', status: 'True' }] }), false)).toEqual({ host: 'pod' });
  expect(addressOf(pod({}, 'api'), true)).toEqual({ host: 'host', port: 2 });
  expect(addressOf(pod({}, '8500'), false)).toEqual({ host: 'pod', port: 8500 });
  const unready = pod({ conditions: [{ type: 'Ready', status: 'False' }] });
  for (const skipped of [unready, pod({ phase: 'Pending' }), pod({ podIP: '' }), pod({}, 'other')])
    expect(addressOf(skipped, false)).toBeUndefined();
});

test.each([
  ['exec=echo hunter2', /^echo printed something other than addresses$/],
  ['exec=false hunter2', /^the discovery program "false" ended with an error$/],
])('%s fails', async (value, message) => {
  await expect(discovery([value], undefined, { ...context, env: process.env })()).rejects.toThrow(message);
});
