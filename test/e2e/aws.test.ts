// What the AWS stores do beyond the contract of all stores. moto stands for AWS.
import { createServer } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { connect } from 'node:net';
import { pipeline } from 'node:stream';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { REGION, startAws } from '../support/aws.js';
import { makeCertificate } from '../support/gateway.js';
import { secretOf, settingsIn } from '../support/projects.js';
import { listen } from '../support/servers.js';
import { lacks } from '../support/tools.js';
import { codesIn, failuresIn, refused, resolved, withSpec } from '../support/values.js';
import { base64, parseObjects, secretValues, Workspace } from '../support/workspace.js';

const DB = '{ "password" : "hunter2",\n  "port": 5432 }\n';
const BYTES = Buffer.from([0, 255, 254, 10]);
const DENIAL = [400, { __type: 'AccessDeniedException', message: 'It quotes throwaway-key' }];

describe.skipIf(lacks('moto'))('AWS', () => {
  let aws: Awaited<ReturnType<typeof startAws>>;
  let workspace: Workspace;
  const sent = (action: string) => aws.requests.filter((request) => request.action === action);
  const range = (length: number): number[] => Array.from({ length }, (_, index) => index);
  const rendered = async (command: string, object: object, env = {}, ...flags: string[]) =>
    (await workspace.objects([command, '-', ...flags], { input: JSON.stringify(object), env }))[0];

  beforeAll(async () => {
    aws = await startAws();
    workspace = new Workspace({ env: aws.env });
    await aws.putSecret('shop/db', DB);
    await aws.putSecret('shop/licence', 'not json');
    await aws.putSecret('shop/keystore', BYTES);
    await aws.putParameter('shop/token', 't0ken');
    for (const index of range(25)) await aws.putParameter(`many/p${index}`, `v${index}`);
  });
  beforeEach(() => {
    aws.requests.length = 0;
    aws.intercept = undefined;
  });
  afterAll(async () => {
    await aws?.stop();
    workspace?.remove();
  });

  test('JSON, plain and binary secrets arrive byte for byte, and nothing else is printed', async () => {
    const stringData = {
      port: 'ref+awssecrets://shop/db#/port',
      json: 'ref+awssecrets://shop/db',
      named: 'ref+awssecrets://shop/db#/SecretString',
      plain: 'is ref+awssecrets://shop/licence',
    };
    const data = { bytes: 'ref+awssecrets://shop/keystore', encoded: 'ref+awssecrets://shop/db?encode=base64' };
    const input = JSON.stringify([{ ...secretOf(stringData), data }, secretOf('ref+awssecrets://shop/db')]);
    const { stdout, stderr } = await workspace.purser(['render', '-'], { input });
    expect(stderr).toBe('');
    const [listed, whole] = parseObjects(stdout);
    expect(secretValues(listed)).toMatchObject({
      port: '5432',
      json: DB,
      named: DB,
      encoded: DB,
      plain: 'is not json',
    });
    expect(listed.data.bytes).toBe(base64(BYTES));
    expect(secretValues(whole)).toEqual({ password: 'hunter2', port: '5432' });
  });

  test('stages, versions, labels, ARNs and regions choose what is read', async () => {
    const { VersionId } = await aws.putSecret('rotated', 'first');
    await aws.putSecret('rotated', 'second');
    const { ARN } = await aws.putSecret('rotated', 'far', 'ap-south-1');
    for (const value of ['one', 'two']) await aws.putParameter('app/rotated', value);
    await aws.call('ssm', 'LabelParameterVersion', { Name: '/app/rotated', ParameterVersion: 1, Labels: ['old'] });
    const expected = {
      'ref+awssecrets://rotated': 'second',
      'ref+awssecrets://rotated?version=AWSPREVIOUS': 'first',
      'ref+awssecrets://rotated?version_stage=AWSPREVIOUS': 'first',
      [`ref+awssecrets://rotated?version_id=${VersionId}`]: 'first',
      [`ref+awssecrets://rotated?version=${VersionId}`]: 'first',
      [`ref+awssecrets://${ARN}`]: 'far',
      'ref+awssecrets://rotated?region=ap-south-1': 'far',
      'ref+awsssm://app/rotated': 'two',
      'ref+awsssm:///app/rotated?version=1': 'one',
      'ref+awsssm://app/rotated?version=old': 'one',
      'ref+awsssm://app/rotated?version=9&default=none': 'none',
    };
    expect(await resolved(workspace, Object.keys(expected))).toEqual(Object.values(expected));
  });

  test('a deleted secret is absent, and a faulty reference is named', async () => {
    await aws.putSecret('gone', 'hunter2');
    await aws.call('secretsmanager', 'DeleteSecret', { SecretId: 'gone' });
    const faults = {
      'ref+awssecrets://gone': 'gone has been deleted',
      'ref+awssecrets://shop/licence#/key': 'no key "key"',
      'ref+awssecrets://shop/db?region=Europe': 'no valid AWS region',
      'ref+awssecrets://shop/db?region=cn-north-1&default=x': "outside the store's AWS partition",
      'ref+awsssm://arn:aws-us-gov:ssm:us-gov-west-1:1:parameter/a': "outside the store's AWS partition",
      'ref+awssecrets://shop/db?version=a&version_id=b': 'given twice',
      'ref+awssecrets://shop/db?profile=admin': '"profile" is not allowed',
      'ref+awssecrets://shop/db?role_arn=admin': '"role_arn" is not allowed',
      'ref+awsssm://a%20b': 'not the name of a parameter',
      'ref+awsssm://many/?version=1': 'a folder of parameters has no',
      'ref+awsssm://many?mode=singleparam': 'nothing at /many',
    };
    const message = await refused(workspace, Object.keys(faults));
    expect(failuresIn(message)).toEqual(Object.values(faults).map((text) => expect.stringContaining(text)));
    expect(message).not.toMatch(/hunter2|not json/);
  });

  test('missing settings and credentials are named', async () => {
    const spec = ['ref+awssecrets://shop/db#/password'];
    expect(await refused(workspace, spec, { AWS_REGION: undefined })).toContain('no AWS region is set');
    const env = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined };
    expect(await refused(workspace, spec, env)).toContain('no usable AWS credentials');
    expect(aws.requests).toEqual([]);
  });

  test('parameters are decrypted, and read ten at a time', async () => {
    const spec = range(25).map((index) => `ref+awsssm://many/p${index}`);
    expect(await resolved(workspace, spec)).toEqual(range(25).map((index) => `v${index}`));
    expect(aws.requests.map(({ input }) => input.Names.length).sort()).toEqual([10, 10, 5]);
  });

  test('a denied parameter does not put the blame on the rest of its batch', async () => {
    aws.intercept = ({ input }) => input.Names?.includes('/many/p1') && DENIAL;
    const message = await refused(workspace, ['ref+awsssm://many/p0', 'ref+awsssm://many/p1?default=x']);
    expect(codesIn(message)).toEqual(['denied']);
    expect(message).toContain('denies reading /many/p1 (AccessDeniedException)');
    expect(message).not.toContain('throwaway-key');
  });

  test('a folder of parameters is read page by page', async () => {
    for (const name of ['a', 'a/b', 'c/d']) await aws.putParameter(`tree/${name}`, name, 'String');
    const spec = ['ref+awsssm://many/', 'ref+awsssm://many#/p24', 'ref+awsssm://tree', 'ref+awsssm://tree#/a/b'];
    const many = Object.fromEntries(range(25).map((index) => [`p${index}`, `v${index}`]));
    expect(await resolved(workspace, spec)).toEqual([many, 'v24', { a: 'a', 'a/b': 'a/b', c: { d: 'c/d' } }, 'a/b']);
    expect(sent('GetParametersByPath').filter(({ input }) => input.Path === '/many')).toHaveLength(3);

    aws.intercept = ({ input }) => input.NextToken && DENIAL;
    expect(codesIn(await refused(workspace, ['ref+awsssm://many/?optional=true']))).toEqual(['denied']);
  });

  test('throttling is waited out, and ends as an outage if it lasts', async () => {
    const throttled = [400, { __type: 'ThrottlingException' }];
    const spec = ['ref+awssecrets://shop/licence?default=x', 'ref+awsssm://shop/token?default=x'];
    aws.intercept = ({ action }) => sent(action).length === 1 && throttled;
    expect(await resolved(workspace, spec)).toEqual(['not json', 't0ken']);
    expect(aws.requests).toHaveLength(4);

    aws.intercept = () => throttled;
    const store = (type: string) => ({ type, endpoint: aws.url, stsEndpoint: aws.url });
    const stores = { awssecrets: store('awssecrets'), awsssm: store('awsssm') };
    const message = await refused(workspace, spec, settingsIn(workspace, { stores, timeoutSeconds: 1 }));
    expect(codesIn(message)).toEqual(['unavailable', 'unavailable']);
  });

  test("an answer that is not AWS's is no absence", async () => {
    const spec = ['ref+awssecrets://shop/licence?default=x', 'ref+awsssm://shop/token?default=x'];
    for (const answer of [
      [200, {}],
      [404, 'No such page'],
    ]) {
      aws.intercept = () => answer;
      expect(codesIn(await refused(workspace, spec))).toEqual(['unavailable', 'unavailable']);
    }
  });

  test("AVP's awssecretsmanager reads JSON, plain and binary secrets, with keys from its config file", async () => {
    const config = { AVP_TYPE: 'awssecretsmanager', AWS_ACCESS_KEY_ID: 'from-file', AWS_SECRET_ACCESS_KEY: 'key' };
    workspace.write({ 'avp.yaml': config });
    const secret = secretOf({
      a: '<password>',
      b: '<path:shop/db#port#AWSCURRENT>',
      c: '<path:shop/licence#SecretString>',
      d: '<path:shop/keystore#SecretBinary | base64encode>',
    });
    Object.assign(secret.metadata, { annotations: { 'avp.kubernetes.io/path': 'shop/db' } });
    const env = { AWS_REGION: 'us-west-2', ARGOCD_ENV_AWS_REGION: REGION };
    const { stringData } = await rendered('generate', secret, env, '-c', 'avp.yaml');
    expect(stringData).toEqual({ a: 'hunter2', b: '5432', c: 'not json', d: base64(BYTES) });
    expect(aws.requests.map(({ keyId }) => keyId)).toEqual(Array(3).fill('from-file'));
  });

  test("AVP's default region holds, and an Application chooses no AWS identity", async () => {
    const fails = (env: object) =>
      workspace.failure(
        ['generate', '-'],
        withSpec(['<path:shop/db#port>'], { AVP_TYPE: 'awssecretsmanager', ...env }),
      );
    expect(codesIn(await fails({ AWS_REGION: undefined }))).toEqual(['absent']);
    expect(aws.requests).toMatchObject([{ region: 'us-east-2' }]);
    expect(await fails({ ARGOCD_ENV_AWS_PROFILE: 'admin' })).toContain('may not set AWS_PROFILE');
    expect(await rendered('generate', secretOf({ a: 'b' }), { ARGOCD_ENV_AWS_PROFILE: 'other' })).toBeDefined();
  });

  test("in single mode, a store's role is assumed with the usual credentials", async () => {
    const roleArn = 'arn:aws:iam::123456789012:role/reader';
    const stores = { aws: { type: 'awssecrets', roleArn, endpoint: aws.url, stsEndpoint: aws.url } };
    expect(await resolved(workspace, ['ref+aws://shop/licence'], settingsIn(workspace, { stores }))).toEqual([
      'not json',
    ]);
    expect(aws.requests).toMatchObject([
      { action: 'AssumeRole', keyId: 'throwaway-id', input: { RoleArn: roleArn } },
      { action: 'GetSecretValue', keyId: expect.stringMatching(/^ASIA/) },
    ]);
  });

  test.skipIf(lacks('openssl'))("an endpoint is verified against the store's CA, also through a proxy", async () => {
    const { cert, key, certFile: caFile } = makeCertificate(workspace.base, 'endpoint');
    const answer = (_request, response) => response.end(JSON.stringify({ SecretString: 'over TLS' }));
    const endpoint = await listen(createSecureServer({ cert, key }, answer), 'https');
    const tunnels: string[] = [];
    const proxy = await listen(
      createServer().on('connect', ({ url }, socket) => {
        tunnels.push(`https://${url}`);
        socket.write('HTTP/1.1 200 OK\r\n\r\n');
        pipeline(socket, connect(Number(new URL(endpoint.url).port), '127.0.0.1'), socket, () => undefined);
      }),
    );
    onTestFinished(async () => void (await Promise.all([endpoint.stop(), proxy.stop()])));
    const store = { type: 'awssecrets', endpoint: endpoint.url, stsEndpoint: aws.url };
    const stores = { unknown: store, direct: { ...store, caFile }, proxied: { ...store, caFile, proxy: proxy.url } };
    const env = settingsIn(workspace, { stores });

    expect(await refused(workspace, ['ref+unknown://a'], env)).toContain('SELF_SIGNED');
    expect(await resolved(workspace, ['ref+direct://a', 'ref+proxied://a'], env)).toEqual(['over TLS', 'over TLS']);
    expect(tunnels).toEqual([endpoint.url]);
  });
});
