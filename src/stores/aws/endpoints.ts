import type { AwsSettings } from '../../access/settings/schema.ts';
import { PurserError } from '../../lib/errors/error.ts';
import { readSettingFile } from '../../lib/files/read.ts';
import { HttpClient } from '../../lib/http/client.ts';
import { isHttpUrl } from '../../lib/http/transport.ts';

export function endpointUrl(endpoint: string): URL {
  if (isHttpUrl(endpoint)) return new URL(endpoint);
  throw new PurserError('settings', 'an AWS endpoint is not an http or https URL', 'Write it as https://HOST.');
}

export function authorityOf({ caFile }: Pick<AwsSettings, 'caFile'>): Buffer | undefined {
  return caFile === undefined ? undefined : readSettingFile(caFile, "the AWS store's caFile");
}

/** Throws unless something answers at each endpoint that the settings name. */
export async function checkEndpoints(settings: AwsSettings, signal: AbortSignal): Promise<void> {
  const http = new HttpClient('AWS', { tls: { ca: authorityOf(settings) }, proxy: settings.proxy, maxConnections: 1 });
  for (const endpoint of [settings.endpoint, settings.stsEndpoint]) {
    if (endpoint !== undefined) await http.send({ url: endpointUrl(endpoint), signal });
  }
}
