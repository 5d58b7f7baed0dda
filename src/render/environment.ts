import { Failures, PurserError } from '../lib/errors/error.ts';
import type { Repository } from '../lib/files/repository.ts';
import { asText } from '../syntax/references/content.ts';
import { fill } from '../syntax/references/fill.ts';
import { scan } from '../syntax/references/scan.ts';
import type { RenderContext } from './context.ts';
import { locate, type Readings, readFields } from './read-fields.ts';
import { Resolver } from './resolver.ts';
import { StoreReads } from './store-reads.ts';

/** Linux starts no program with a longer one. */
const MAX_VARIABLE_BYTES = 128 * 1024;

/** The environment with the references in Argo CD's `ARGOCD_ENV_*` variables resolved. An optional one that is absent is unset. */
export async function resolveEnvironment(
  context: RenderContext,
  repository: Repository,
): Promise<Record<string, string | undefined>> {
  const fields = Object.entries(context.env).flatMap(([name, value]) => {
    const parts = name.startsWith('ARGOCD_ENV_') && scan(value ?? '', { avp: {} });
    return parts ? [{ name, parts, location: [name] }] : [];
  });
  const resolver = new Resolver(new StoreReads(context, repository), refuseGenerated);
  const failures = new Failures();
  const results = await readFields(fields, resolver, failures);
  failures.throwIfAny();

  const env = { ...context.env };
  for (const [index, field] of fields.entries()) {
    failures.attempt(
      () => {
        const content = fill(field.parts, (found) => (results[index] as Readings).get(found)?.content);
        env[field.name] = content === undefined ? undefined : asText(content);
        if (env[field.name]?.includes('\0'))
          throw new PurserError('value', 'a variable cannot hold a NUL character', 'Add ?encode=base64.');
        if (Buffer.byteLength(`${field.name}=${env[field.name]}`) >= MAX_VARIABLE_BYTES)
          throw new PurserError('limit', 'the value is too large for a variable', 'Keep it under 128 KiB.');
      },
      ...locate(field),
    );
  }
  failures.throwIfAny();
  return env;
}

async function refuseGenerated(): Promise<never> {
  const message =
    "Purser does not see another plugin's output, so it could not keep a live value in place of a generated one";
  throw new PurserError('reference', message, 'Refer to a stored secret instead.');
}
