import type { Agent } from 'node:http';
import type { AwsSettings } from '../../access/settings/schema.ts';
import { PurserError } from '../../lib/errors/error.ts';
import { transportFor } from '../../lib/http/transport.ts';
import { authorityOf, endpointUrl } from './endpoints.ts';

const MAX_CONNECTIONS = 10;
const ATTEMPTS = 5;

export interface Credentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
}

/** What every client of the SDK is made with. What is undefined, the SDK looks for in its usual places. */
export interface ClientOptions {
  region?: string;
  endpoint?: string;
  profile?: string;
  credentials?: Credentials;
  maxAttempts: number;
  requestHandler: { httpAgent?: Agent; httpsAgent?: Agent };
}

/** The SDK knows neither proxies nor a CA file by itself, so it is given Purser's own agent. */
export async function clientOptions(
  service: 'secretsmanager' | 'ssm' | 'sts' | 'ec2',
  settings: Omit<AwsSettings, 'type'>,
  region: string | undefined,
): Promise<ClientOptions> {
  // Its notice about future versions of Node would end up in every render's messages.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
  const endpoint = service === 'sts' ? settings.stsEndpoint : settings.endpoint;
  // Without an endpoint, this URL only decides whether NO_PROXY applies.
  const url = endpointUrl(endpoint ?? `https://${service}.${region ?? 'us-east-1'}.amazonaws.com`);
  const { agent, tls } = await transportFor(url, {
    tls: { ca: authorityOf(settings) },
    proxy: settings.proxy,
    maxConnections: MAX_CONNECTIONS,
  });
  // The SDK passes no TLS options with a request, and Node adds the agent's to each.
  Object.assign((agent as Agent & { options: object }).options, tls);
  return {
    region,
    endpoint,
    profile: settings.profile,
    maxAttempts: ATTEMPTS,
    requestHandler: url.protocol === 'https:' ? { httpsAgent: agent } : { httpAgent: agent },
  };
}

/** `client`, once it is known to have a region. */
export async function withRegion<Client extends { config: { region: () => Promise<string> } }>(
  client: Client,
): Promise<Client> {
  if (await client.config.region().catch(() => undefined)) return client;
  throw new PurserError('settings', 'no AWS region is set', "Set AWS_REGION, or the store's region.");
}
