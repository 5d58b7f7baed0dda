import type { ProjectSession } from '../../access/projects/session.ts';
import type { AwsSettings } from '../../access/settings/schema.ts';
import { PurserError } from '../../lib/errors/error.ts';
import { memo } from '../../lib/memo.ts';
import { type ClientOptions, type Credentials, clientOptions, withRegion } from './client-options.ts';
import { credentialsFor } from './credentials.ts';
import { isRegion, partitionOf } from './names.ts';

/** One service's clients for one render: one for each region, and all with one identity. */
export class RegionalClients<Client extends { config: { region: () => Promise<string> } }> {
  readonly #clients = new Map<string | undefined, Promise<Client>>();
  #credentials: Promise<Credentials | undefined> | undefined;

  constructor(
    private readonly service: 'secretsmanager' | 'ssm',
    private readonly settings: AwsSettings,
    private readonly session: ProjectSession,
    private readonly create: (options: ClientOptions) => Client,
  ) {
    if (settings.region !== undefined && !isRegion(settings.region)) {
      throw new PurserError('settings', "the store's AWS region is not valid", 'Write it like eu-west-1.');
    }
  }

  in(region = this.settings.region): Promise<Client> {
    return memo(this.#clients, region, async () => {
      this.#checkPartition(region);
      this.#credentials ??= credentialsFor(this.settings, this.session, region);
      const [credentials, options] = await Promise.all([
        this.#credentials,
        clientOptions(this.service, this.settings, region),
      ]);
      return withRegion(this.create({ ...options, credentials }));
    });
  }

  /** An identity holds in one partition. A reference must not have its tokens sent to another. */
  #checkPartition(region: string | undefined): void {
    if (region === undefined) return;
    if (partitionOf(region) === partitionOf(this.settings.region ?? this.session.env.AWS_REGION)) return;
    const next = 'Use a store whose region, or else AWS_REGION, is in that partition.';
    throw new PurserError('policy', `the region ${region} is outside the store's AWS partition`, next);
  }
}
