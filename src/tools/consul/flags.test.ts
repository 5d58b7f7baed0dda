import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { help } from '../../cli/consul.ts';
import { report } from '../../lib/errors/report.ts';
import { accessOf, givenTokensOf, goalOf, idleFlagsOf, readFlags, serverPortOf } from './flags.ts';
import { readToken } from './given-token.ts';

function complaint(line: string): string {
  try {
    const flags = readFlags(['-resource-prefix=p', ...line.split(' ')]);
    for (const read of [goalOf, accessOf, givenTokensOf, serverPortOf]) read(flags);
    return '';
  } catch (error) {
    return report(error);
  }
}

test('flags are read as Go reads them', () => {
  const line = '-server-address a --server-address=b=c -timeout=1s --timeout -2s -allow-dns --use-https=0 --';
  expect(readFlags(line.split(' '))).toEqual({
    serverAddresses: ['a', 'b=c'],
    values: { timeout: '-2s' },
    switches: { 'allow-dns': true, 'use-https': false },
  });
});

test('the client token is on by default, and the old alias means the auth method', () => {
  const goal = (...args: string[]) => goalOf(readFlags(['-resource-prefix=p', ...args]));
  expect(goal()).toMatchObject({ components: ['client'], authMethod: undefined, isSecondary: false });
  expect(goal('-create-client-token=false', '-create-inject-token=true')).toMatchObject({
    components: [],
    authMethod: { host: 'https://kubernetes.default.svc', selector: '' },
  });
});

test("a prefix may hold dots, as a Helm release's name may", () => {
  expect(complaint('-resource-prefix=eu.prod-consul')).toBe('');
});

test.each([
  ['-enable-namespaces', '-enable-namespaces is for Consul Enterprise'],
  ['--sync-k8s-namespace-mirroring-prefix=hunter2', '-sync-k8s-namespace-mirroring-prefix is for Consul Enterprise'],
  ['-addresses=hunter2', 'Use -server-address'],
  ['-enable-namespaces=true', 'is for Consul Enterprise'],
  ['-partition=0', 'is for Consul Enterprise'],
  ['-release-name=hunter2', 'Use -resource-prefix'],
  ['-expected-replicas=3', 'no counterpart'],
  ['-consul-api-timeout=5s', 'no counterpart'],
  ['-create-inject-token -inject-auth-method-host=', 'is given, and empty'],
  ['-create-inject-token -inject-auth-method-ca-cert=', 'is given, and empty'],
  ['-create-inject-token -inject-auth-method-host=$(KUBERNETES_URL)', 'must be a URL'],
  ['-create-inject-token -inject-auth-method-host=https://{{host}}:6443', 'must be a URL'],
  ['-create-inject-token -inject-auth-method-host=https:/api', 'must be a URL'],
  ['-dns-proxy', 'no counterpart'],
  ['-alow-dns', 'Did you mean "-allow-dns"'],
  ['-allow-dns false', 'argument 3 after acl-init is not a flag'],
  ['-server-address provider=aws secret_access_key=hunter2', 'is not a flag'],
  ['-allow-dns=hunter2', 'must be true or false'],
  ['-timeout', 'needs a value'],
  ['-resource-prefix=', 'is required'],
  ['-resource-prefix=a/b', 'may hold only'],
  ['-resource-prefix=a.b -create-inject-token', 'a dot'],
  ['-bootstrap-token-file=0b1f6c1e-1111-2222-3333-444455556666', 'takes a file, not a token'],
  ['-server-port=0', 'from 1 to 65535'],
  ['-consul-ca-cert=ca.pem', 'need -use-https'],
  ['-use-https -consul-ca-cert=package.json', 'no valid PEM certificate'],
  ['-bootstrap-token-file=', 'is given, and empty'],
  ['-bootstrap-token-file=a -bootstrap-token=hunter2', 'exclude each other'],
  ['-create-inject-token -inject-auth-method-host=https://a:hunter2@b', 'without credentials'],
])('%s is refused', (line, message) => {
  expect(complaint(line)).toContain(message);
  expect(complaint(line)).not.toContain('hunter2');
});

test('every flag in the help is accepted, and is in the manual', () => {
  const manual = readFileSync('docs/consul.md', 'utf8');
  for (const flag of help.match(/(?<= )-(?!flag)[a-z][\w-]+/g)) {
    expect(() => readFlags([`${flag}=1`])).not.toThrow();
    expect(manual).toContain(`\`${flag}`);
  }
});

test.each([
  '-enable-namespaces=false -log-json=false',
  '-create-inject-token -inject-auth-method-host=https://rancher.example/k8s/clusters/c-1',
  '-create-inject-token -inject-auth-method-host=[::1]:6443',
])('%s is accepted', (line) => {
  expect(complaint(line)).toBe('');
});

test('a flag that is far from all others gets no guess', () => {
  expect(complaint('-consul-image=a')).toMatch(/unknown flag -consul-image\n(?!.*Did you mean)/);
});

test("the auth method's flags are idle without it", () => {
  const idle = (...args: string[]) => idleFlagsOf(readFlags(['-inject-auth-method-host=api', ...args]));
  expect([idle(), idle('-create-inject-token')]).toEqual([['inject-auth-method-host'], []]);
});

test('a missing token file is named', async () => {
  const reading = readToken({ flag: '-bootstrap-token-file', file: 'none' }, undefined);
  expect(await reading.catch(report)).toMatch(/^error\[settings\]: cannot read none/);
});

test.each(['"ID"', 'ID\n', 'token=ID'])('a token given as the path %j is withheld', async (shape) => {
  const file = shape.replace('ID', '0b1f6c1e-1111-2222-3333-444455556666');
  const failure = await readToken({ flag: '-bootstrap-token-file', file }, undefined).catch(report);
  expect(failure).toMatch(/cannot read.*\n.*-bootstrap-token-file/);
  expect(failure).not.toContain('0b1f6c1e');
});
