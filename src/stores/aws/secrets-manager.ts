import { GetSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import type { AwsSettings } from '../../access/settings/schema.ts';
import { PurserError } from '../../lib/errors/error.ts';
import { memo } from '../../lib/memo.ts';
import { fromStoredText } from '../../syntax/references/content.ts';
import type { Address } from '../../syntax/references/reference.ts';
import type { Absent, Found, Store, StoreContext } from '../store.ts';
import { exceptionOf, explain } from './failure.ts';
import { regionOf, secretVersionOf } from './names.ts';
import { RegionalClients } from './regional-clients.ts';

const SERVICE = 'AWS Secrets Manager';

/** AWS Secrets Manager. A secret is one text, which is often a JSON object, or bytes. */
export class SecretsManagerStore implements Store {
  readonly parameters = ['region', 'version_stage', 'version_id'];
  readonly hasVersions = true;
  readonly #clients: RegionalClients<SecretsManagerClient>;
  readonly #reads = new Map<string, Promise<Found | Absent>>();

  constructor(
    private readonly settings: AwsSettings,
    private readonly context: StoreContext,
  ) {
    const create = (options: object): SecretsManagerClient => new SecretsManagerClient(options);
    this.#clients = new RegionalClients('secretsmanager', settings, context.context.session, create);
  }

  async read(address: Address): Promise<Found | Absent> {
    const { path } = address;
    this.context.checkPath?.(path);
    const region = regionOf(address) ?? this.settings.region;
    const { stage, id } = secretVersionOf(address);
    const key = JSON.stringify([region, path, id, stage ?? 'AWSCURRENT']);
    return memo(this.#reads, key, async () => this.#get(await this.#clients.in(region), path, stage, id));
  }

  forget(): void {
    this.#reads.clear();
  }

  async #get(client: SecretsManagerClient, name: string, stage?: string, id?: string): Promise<Found | Absent> {
    const { signal } = this.context.context.session;
    const what = (stage ?? id) ? `version ${stage ?? id} of ${name}` : name;
    try {
      const command = new GetSecretValueCommand({ SecretId: name, VersionStage: stage, VersionId: id });
      const { SecretString: text, SecretBinary: bytes } = await client.send(command, { abortSignal: signal });
      const content = text === undefined ? bytes && Buffer.from(bytes) : fromStoredText(text);
      if (content !== undefined) return { content, isSecret: true, nature: id === undefined ? undefined : 'pinned' };
      throw new PurserError('unavailable', `the answer for ${what} holds no value`, "Check the store's endpoint.");
    } catch (error) {
      if (exceptionOf(error) === 'ResourceNotFoundException') {
        const next = 'Create it, or correct the reference or the region.';
        return { absent: new PurserError('absent', `${SERVICE} has no secret ${what}`, next) };
      }
      // AWS has no code of its own for a secret in its recovery window.
      if (exceptionOf(error) === 'InvalidRequestException' && /marked (for )?delet/.test(String(error))) {
        return { absent: new PurserError('absent', `${name} has been deleted`, 'Restore it, or drop the reference.') };
      }
      throw explain(error, SERVICE, `reading ${what}`, signal);
    }
  }
}
