import { createHash } from 'node:crypto';
import { type Resolved, Resolver } from '../../render/resolver.ts';
import type { Reference } from '../../syntax/references/reference.ts';

/**
 * Answers every reference with text that depends on it alone. So no store is read, no secret can be shown, and two
 * renders agree where they use the same reference. The text is valid as base64, as a name and as plain YAML.
 */
export class StandInResolver extends Resolver {
  override async resolve({ store, path, key, version, modifiers }: Reference): Promise<Resolved> {
    const identity = JSON.stringify([store, path, key, version, modifiers.map(({ name, args }) => [name, args])]);
    return { content: `standin${createHash('sha256').update(identity).digest('hex').slice(0, 25)}`, isSecret: true };
  }
}
