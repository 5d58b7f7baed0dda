import { describe, expect, test } from 'vitest';
import { PurserError } from '../../lib/errors/error.ts';
import { type Goal, wantedPolicies } from './goal.ts';
import { accessorOf, MARK, serverAccessor, serverTokenDescription, tokenDescription } from './names.ts';
import type { Observed } from './observe.ts';
import { plan } from './plan.ts';

const [STORED, DRAWN] = ['1', '2'].map((digit) => '00000000-0000-0000-0000-000000000000'.replaceAll('0', digit));
const GOAL: Goal = {
  prefix: 'p',
  namespace: 'n',
  components: ['client'],
  allowDns: false,
  isSecondary: false,
  authMethod: { host: 'https://api', selector: 'a==b' },
};
const POLICIES = wantedPolicies(GOAL, 'dc1', true).map(({ name, rules, datacenters }) => ({
  ID: 'id',
  Name: name,
  Description: MARK,
  Rules: rules,
  Datacenters: datacenters,
}));
const SERVER = { address: 'a:8500', node: 'a', fingerprint: '1' };
const AGENT = {
  SecretID: STORED,
  Description: serverTokenDescription('a', SERVER),
  Policies: [{ Name: 'agent-token' }],
};
const TOKEN = { AccessorID: 'id', SecretID: STORED, Description: MARK, Policies: [{ Name: 'client-token' }] };
const CONFIG = { Host: 'https://api', CACert: 'ca', ServiceAccountJWT: 'jwt' };
const METHOD = { Type: 'kubernetes', Description: MARK, Config: CONFIG };
const RULE = {
  ID: 'old',
  CreateIndex: 9,
  Description: MARK,
  AuthMethod: 'p-k8s-auth-method',
  BindType: 'service',
  BindName: `\${serviceaccount.name}`,
  Selector: 'a==b',
};
const SETTLED: Observed = {
  datacenter: 'dc1',
  management: { state: 'stored', token: 'root' },
  policies: new Map(POLICIES.map((policy) => [policy.Name, policy])),
  components: new Map([['client', { stored: STORED, token: TOKEN }]]),
  servers: [{ ...SERVER, token: AGENT }],
  peers: 1,
  reviewer: { state: 'ready', jwt: 'jwt', caCert: 'ca' },
  authMethod: METHOD,
  bindingRules: [RULE],
};

const planFor = (changes: object, goal = {}) => plan({ ...GOAL, ...goal }, { ...SETTLED, ...changes }, () => DRAWN);
const client = (component: object) => ({ components: new Map([['client', component]]) });
const borrowed = (Description: string) => client({ stored: STORED, token: { ...TOKEN, Description, Policies: [] } });
const policy = (changes: object) => ({
  policies: new Map([...SETTLED.policies, ['client-token', { ...POLICIES[1], ...changes }]]),
});
const method = (Description: string, config = {}) => ({
  authMethod: { ...METHOD, Description, Config: { ...CONFIG, ...config } },
});
const silent = (wasInstalled: boolean) => ({
  servers: [{ address: 'a:8500', failure: new PurserError('unavailable', 'down', ''), wasInstalled }],
});
const bootstrapSecret = (isOurs: boolean, values: object) => ({
  management: { state: 'none', secret: { isOurs, values } },
});

describe('the findings', () => {
  test.each([
    ['a settled cluster', {}, []],
    ['no Secret and no token', client({}), ['store a new token', 'create the client token']],
    ['a forgotten token', client({ stored: STORED }), ['create the client token']],
    ['a deleted Secret', client({ token: TOKEN }), ['restore Secret']],
    ['a Secret with no UUID', client({ stored: 'x' }), ['conflict']],
    ['a hidden SecretID', client({ token: { ...TOKEN, SecretID: '<hidden>' } }), ['conflict']],
    ['our token without its policy', client({ stored: STORED, token: { ...TOKEN, Policies: [] } }), ['add policy']],
    ['a foreign token without it', client({ stored: STORED, token: {} }), ['notice']],
    ["another Secret's token without it", borrowed(tokenDescription(GOAL, 'mesh-gateway', 'dc1')), ['notice']],
    ["a server's token without it", borrowed(AGENT.Description), ['notice']],
    ["this Secret's token without it", borrowed(tokenDescription(GOAL, 'client', 'dc1')), ['add policy']],
    ['our policy with other rules', policy({ Rules: '' }), ['update policy']],
    ['our policy of another datacenter', policy({ Datacenters: ['dc2'] }), ['conflict']],
    ['an equal foreign policy', policy({ Description: '', Rules: POLICIES[1].Rules.replaceAll('\n', ' ') }), []],
    [
      'another foreign policy',
      policy({ Description: '', Rules: POLICIES[1].Rules.replace('""', '" "') }),
      ['conflict'],
    ],
    ['a policy of consul-k8s', policy({ Description: 'client-token Token Policy', Rules: '' }), ['notice']],
    ['one for all datacenters', policy({ Description: 'client-token Token Policy', Datacenters: [] }), ['notice']],
    ['one for another', policy({ Description: 'client-token Token Policy', Datacenters: ['dc2'] }), ['conflict']],
    ['a new server', { servers: [SERVER] }, ['create the agent', 'install', 'record']],
    ['a restarted server', { servers: [{ ...SERVER, fingerprint: '2', token: AGENT }] }, ['install', 'record']],
    ['a new server that is down', silent(false), ['wait']],
    ['a known server that is down', silent(true), ['notice']],
    ['unlisted servers', { peers: 3 }, ['notice']],
    ['an accepted proposal', { management: { state: 'proposed', token: 'root' } }, ['confirm']],
    ['a foreign, unknown bootstrap token', bootstrapSecret(false, { token: STORED }), ['conflict']],
    ['an account without a token', { reviewer: { state: 'no-secret' } }, ['create Secret', 'wait']],
    ['a changed CA', method(MARK, { CACert: 'other' }), ['update the CA']],
    ['a foreign auth method', method('mine'), ['conflict']],
    ['consul-k8s with another host', method('Kubernetes Auth Method', { Host: 'other' }), ['conflict']],
    ['consul-k8s with another JWT', method('Kubernetes Auth Method', { ServiceAccountJWT: 'x' }), ['notice']],
    ['duplicate rules', { bindingRules: [{ ...RULE, ID: 'new', CreateIndex: 10 }, RULE] }, ['delete new']],
    ['an equal foreign rule', { bindingRules: [{ ...RULE, Description: '' }] }, []],
    ['an unrelated rule', { bindingRules: [{ ...RULE, Description: '', BindType: 'role' }] }, ['create the binding']],
    [
      'a wider rule of consul-k8s',
      { bindingRules: [{ ...RULE, Description: 'Kubernetes binding rule', Selector: '' }] },
      ['conflict'],
    ],
  ])('for %s', (_name, changes, expected) => {
    const { steps, notices, waits, conflicts } = planFor(changes);
    expect([
      ...steps.map(({ summary }) => summary),
      ...notices.map(() => 'notice'),
      ...waits.map(() => 'wait'),
      ...conflicts.map(() => 'conflict'),
    ]).toEqual(expected.map((start) => expect.stringMatching(`^${start}`)));
  });
});

test('a token is stored before it is created, under ids that a rival job would choose too', () => {
  expect(planFor(client({})).steps).toMatchObject([
    { secret: { name: 'p-client-acl-token', values: { token: DRAWN } } },
    { body: { SecretID: DRAWN, AccessorID: accessorOf(DRAWN), Local: true } },
  ]);
});

test('a bootstrap proposes what is already stored', () => {
  for (const values of [{ token: STORED }, { proposed: STORED }])
    expect(planFor(bootstrapSecret(true, values)).steps[0]).toMatchObject({ kind: 'bootstrap', proposed: STORED });
});

test('only the primary datacenter touches the anonymous token, for DNS or for proxies that cross datacenters', () => {
  const touches = (goal: object): boolean => planFor({}, goal).steps.some(({ summary }) => /anonymous/.test(summary));
  const goals = [{ allowDns: true }, { components: ['acl-replication'] }, {}, { allowDns: true, isSecondary: true }];
  expect(goals.map(touches)).toEqual([true, true, false, false]);
});

test("a server's token is found under the id that earlier releases gave it", () => {
  expect(serverAccessor('dc1', 'a')).toBe('634cf83c-ade4-4923-2b37-019787f9b432');
});

test('a changed host or selector shows both values, and opening the login to all gets a notice', () => {
  const changing = (authMethod: object) => planFor({}, { authMethod: { ...GOAL.authMethod, ...authMethod } }).steps;
  expect(changing({ host: 'https://new' })[0].summary).toContain('from https://api to https://new');
  expect(changing({ selector: 'c==d' })).toMatchObject([
    { summary: expect.stringContaining('from accounts with a==b to accounts with c==d'), notice: undefined },
  ]);
  expect(changing({ selector: '' })[0].notice).toContain('every account');
});

test('a Secret is named with its namespace', () => {
  expect(planFor(client({})).steps[0].summary).toBe('store a new token in Secret n/p-client-acl-token');
});
