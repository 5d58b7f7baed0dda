import type { Failures } from '../lib/errors/error.ts';
import { isSecret, isSecretData, normalizeSecret } from '../syntax/manifests/secret.ts';
import { setField } from '../syntax/references/fields.ts';
import { fill } from '../syntax/references/fill.ts';
import { coerce } from './coerce.ts';
import type { ManifestField } from './collect.ts';
import { exposed } from './exposure.ts';
import type { Pass } from './pass.ts';
import { locate, readFields } from './read-fields.ts';

/** Resolves `fields` in place, or throws all that is wrong, with the `failures` noted so far. */
export async function substitute(fields: readonly ManifestField[], pass: Pass, failures: Failures): Promise<void> {
  if (pass.context.options.secretsAs === 'external-secret') {
    return (await import('./external-secrets/externalize.ts')).externalize(fields, pass, failures);
  }
  const results = await readFields(fields, pass.resolver, failures);
  const changes = fields.flatMap((field, index) => {
    const readings = results[index];
    if (!readings) return [];
    if (readings === 'dropped') return [{ field, value: undefined }];
    if (!isSecretData(field.object, field.path) && [...readings.values()].some(({ isSecret }) => isSecret)) {
      exposed(pass, failures, locate(field));
    }
    const change = failures.attempt(
      () => {
        const content = fill(field.parts, (found) => readings.get(found)?.content);
        return { field, value: content === undefined ? undefined : coerce(content, field, pass.dialect) };
      },
      ...locate(field),
    );
    return change ? [change] : [];
  });
  failures.throwIfAny();

  for (const { field, value } of changes.reverse()) {
    setField(field.object, field.path, value);
    field.manifest.markEdited();
  }
  if (pass.dialect.isAvp || pass.dialect.isKapitan) return;

  // A Secret's name may be a reference too, so messages use the name as it was written.
  const secrets = new Map(
    fields.filter(({ object }) => isSecret(object)).map(({ object, location }) => [object, location]),
  );
  for (const [secret, location] of secrets) failures.attempt(() => normalizeSecret(secret), ...location.slice(0, 2));
  failures.throwIfAny();
}
