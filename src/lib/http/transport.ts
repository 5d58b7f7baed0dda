import type { Agent, ClientRequest, RequestOptions } from 'node:http';
import type { ConnectionOptions } from 'node:tls';
import { getProxyForUrl } from 'proxy-from-env';

export type TlsOptions = Pick<ConnectionOptions, 'ca' | 'cert' | 'key' | 'servername' | 'rejectUnauthorized'>;

export interface TransportOptions {
  tls?: TlsOptions;
  /** Without it, `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` apply, except to loopback addresses. */
  proxy?: string;
  maxConnections: number;
}

export interface Transport {
  request: (url: URL, options: RequestOptions) => ClientRequest;
  agent: Agent;
  /** To be passed with each request. */
  tls: TlsOptions & Pick<ConnectionOptions, 'checkServerIdentity'>;
}

export function isHttpUrl(text: string): boolean {
  return /^https?:\/\//.test(text) && URL.canParse(text);
}

export function isLoopback(hostname: string): boolean {
  return /^(localhost|127(\.\d+){3}|\[?::1\]?)$/.test(hostname);
}

/** Loads only what the URL needs: TLS and the proxy agents each add to the start of a render. */
export async function transportFor(
  url: URL,
  { tls = {}, proxy, maxConnections }: TransportOptions,
): Promise<Transport> {
  const isSecure = url.protocol === 'https:';
  const { request, Agent } = isSecure ? await import('node:https') : await import('node:http');
  const pool = { keepAlive: true, maxSockets: maxConnections };
  const given = Object.fromEntries(Object.entries(tls).filter(([, value]) => value !== undefined));

  const proxyUrl = proxy ?? (isLoopback(url.hostname) ? '' : getProxyForUrl(url.href));
  if (!isSecure) {
    const agent = proxyUrl ? new (await import('http-proxy-agent')).HttpProxyAgent(proxyUrl, pool) : new Agent(pool);
    return { request, agent, tls: {} };
  }

  const { checkServerIdentity, createSecureContext } = await import('node:tls');
  if (proxyUrl) {
    // Left to itself, the agent checks the certificate of an IP address against the proxy's name or "localhost".
    const name = tls.servername ?? url.hostname.replace(/^\[|\]$/g, '');
    const agent = new (await import('https-proxy-agent')).HttpsProxyAgent(proxyUrl, pool);
    return { request, agent, tls: { ...given, checkServerIdentity: (_host, cert) => checkServerIdentity(name, cert) } };
  }

  // One context for all connections: otherwise each parses the certificates again.
  const secureContext = createSecureContext(given);
  const { servername, rejectUnauthorized = true } = tls;
  const options = { ...pool, secureContext, rejectUnauthorized, ...(servername && { servername }) };
  return { request, agent: new Agent(options), tls: {} };
}
