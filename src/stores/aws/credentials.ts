import type { ProjectSession } from '../../access/projects/session.ts';
import type { AwsSettings } from '../../access/settings/schema.ts';
import { PurserError } from '../../lib/errors/error.ts';
import { type Credentials, clientOptions, withRegion } from './client-options.ts';
import { explain } from './failure.ts';

/** The shortest life that STS grants. */
const LIFETIME_SECONDS = 900;

/** Who a store reads as. Undefined leaves it to the SDK's own chain, which `projects` mode never does. */
export async function credentialsFor(
  settings: AwsSettings,
  session: ProjectSession,
  region: string | undefined,
): Promise<Credentials | undefined> {
  const { roleArn, profile } = settings;
  const keys = keysOf(settings);
  if (session.isPerProject && (!roleArn || keys || profile)) {
    throw new PurserError(
      'identity',
      'in projects mode, an AWS store takes a role for each project, and neither keys nor a profile',
      'Set `roleArn: arn:aws:iam::ACCOUNT:role/purser-{project}`.',
    );
  }
  return roleArn ? assumeRole(roleArn, settings, session, settings.region ?? region) : keys;
}

function keysOf({ accessKeyId, secretAccessKey, sessionToken }: AwsSettings): Credentials | undefined {
  if (accessKeyId && secretAccessKey) return { accessKeyId, secretAccessKey, sessionToken };
  if (!accessKeyId && !secretAccessKey) return undefined;
  throw new PurserError('settings', 'only half of an AWS access key is set', 'Set both its id and its secret.');
}

async function assumeRole(
  role: string,
  settings: AwsSettings,
  session: ProjectSession,
  region: string | undefined,
): Promise<Credentials> {
  const [sts, options, token] = await Promise.all([
    import('@aws-sdk/client-sts'),
    clientOptions('sts', settings, region),
    session.isPerProject ? session.projectToken(settings.audience ?? 'sts.amazonaws.com') : undefined,
  ]);
  const client = await withRegion(new sts.STSClient({ ...options, credentials: keysOf(settings) }));
  const input = {
    RoleArn: role,
    RoleSessionName: `purser-${session.project}`.slice(0, 64),
    DurationSeconds: LIFETIME_SECONDS,
  };
  const limit = { abortSignal: session.signal };
  try {
    // The request with a token is not signed, so Purser's own identity plays no part in it.
    const { Credentials: issued } = await (token === undefined
      ? client.send(new sts.AssumeRoleCommand(input), limit)
      : client.send(new sts.AssumeRoleWithWebIdentityCommand({ ...input, WebIdentityToken: token }), limit));
    const { AccessKeyId: accessKeyId, SecretAccessKey: secretAccessKey, SessionToken: sessionToken } = issued ?? {};
    if (accessKeyId && secretAccessKey) return { accessKeyId, secretAccessKey, sessionToken };
    throw new PurserError(
      'unavailable',
      'the answer of AWS STS holds no credentials',
      "Check the store's stsEndpoint.",
    );
  } catch (error) {
    throw explain(error, 'AWS STS', `assuming the role ${role}`, session.signal);
  } finally {
    client.destroy();
  }
}
