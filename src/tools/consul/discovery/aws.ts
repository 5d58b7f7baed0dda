import { EC2Client, type Instance, paginateDescribeInstances } from '@aws-sdk/client-ec2';
import { clientOptions, explainAwsFailure, isRegion } from '../../../lib/aws-sdk.ts';
import { PurserError } from '../../../lib/errors/error.ts';
import type { Environment } from '../../../lib/process/run.ts';
import { type AutoJoin, refuseOtherKeys } from './auto-join.ts';

const KEYS = 'region tag_key tag_value addr_type access_key_id secret_access_key session_token service endpoint';

const ADDRESS_TYPES = new Map<string, (instance: Instance) => (string | undefined)[]>([
  ['private_v4', (instance) => [instance.PrivateIpAddress]],
  ['public_v4', (instance) => [instance.PublicIpAddress]],
  [
    'public_v6',
    ({ NetworkInterfaces = [] }) =>
      NetworkInterfaces.flatMap(({ Ipv6Addresses = [] }) => Ipv6Addresses.map((each) => each.Ipv6Address)),
  ],
]);

/** The IP addresses of the running EC2 instances that have the tag. */
export async function findInstances(config: AutoJoin, env: Environment, signal: AbortSignal): Promise<string[]> {
  refuseOtherKeys(config, KEYS.split(' '));
  const [key, value] = [config.get('tag_key'), config.get('tag_value')];
  if (!key || value === undefined) throw faulty('needs tag_key and tag_value');
  const hostsOf = ADDRESS_TYPES.get(config.get('addr_type') || 'private_v4');
  if (!hostsOf) throw faulty(`takes as addr_type only ${[...ADDRESS_TYPES.keys()].join(', ')}`);

  const client = await connect(config, env);
  const Filters = [
    { Name: `tag:${key}`, Values: [value] },
    { Name: 'instance-state-name', Values: ['running'] },
  ];
  const instances: Instance[] = [];
  try {
    for await (const page of paginateDescribeInstances({ client }, { Filters }, { abortSignal: signal })) {
      instances.push(...(page.Reservations ?? []).flatMap(({ Instances = [] }) => Instances));
    }
  } catch (error) {
    const { code, message, next } = explainAwsFailure(error, 'EC2', 'DescribeInstances', signal);
    const advice = 'Check the region, the endpoint and the credentials, which need ec2:DescribeInstances.';
    throw new PurserError(code === 'reference' ? 'input' : code, message, code === 'identity' ? next : advice);
  } finally {
    client.destroy();
  }
  return instances.flatMap(hostsOf).flatMap((host) => host || []);
}

async function connect(config: AutoJoin, env: Environment): Promise<EC2Client> {
  const region = config.get('region') || env.AWS_REGION || env.AWS_DEFAULT_REGION;
  if (!region || !isRegion(region)) throw faulty('needs a region such as eu-west-1, in the string or in AWS_REGION');
  const [accessKeyId, secretAccessKey] = [config.get('access_key_id'), config.get('secret_access_key')];
  if (!accessKeyId !== !secretAccessKey) throw faulty('needs access_key_id and secret_access_key together');

  const endpoint = config.get('endpoint') || env.AWS_ENDPOINT_URL_EC2 || env.AWS_ENDPOINT_URL || undefined;
  const options = await clientOptions('ec2', { endpoint, caFile: env.AWS_CA_BUNDLE || undefined }, region);
  const sessionToken = config.get('session_token') || undefined;
  const credentials = accessKeyId && secretAccessKey ? { accessKeyId, secretAccessKey, sessionToken } : undefined;
  return new EC2Client({ ...options, credentials });
}

function faulty(problem: string): PurserError {
  return new PurserError('usage', `the provider aws ${problem}`, 'Correct the auto-join string.');
}
