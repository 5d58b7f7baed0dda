// Gives a resolved value the form that its field needs.
import { PurserError } from '../lib/errors/error.ts';
import { encodeBase64 } from '../lib/yaml/text.ts';
import { isMap, mapValues, type Value } from '../lib/yaml/value.ts';
import { isCoreKind } from '../syntax/manifests/manifest.ts';
import { isSecret } from '../syntax/manifests/secret.ts';
import { asBytes, asText, asValue, storedText } from '../syntax/references/content.ts';
import { refuseWholeSecret, soleReference } from '../syntax/references/fill.ts';
import type { Content, Reference } from '../syntax/references/reference.ts';
import type { ManifestField } from './collect.ts';
import type { Dialect } from './dialect.ts';

/** Fields that are text in every kind of object. */
const ALWAYS_TEXT = /(^|\/)(metadata\/(labels|annotations)\/.+|env\/\d+\/value|(args|command)\/\d+)$/;

export function coerce(content: Content, { object, path, parts }: ManifestField, { isAvp }: Dialect): Value {
  const reference = soleReference(parts)?.reference as Reference | undefined;
  const isConfigMap = isCoreKind(object, 'ConfigMap');
  const holdsBase64 = (isSecret(object) && path[0] === 'data') || (isConfigMap && path[0] === 'binaryData');
  const holdsText = (isSecret(object) && path[0] === 'stringData') || (isConfigMap && path[0] === 'data');

  if ((holdsBase64 || holdsText) && path.length === 1 && isMap(content)) {
    return mapValues<Content, string>(content, (item) =>
      holdsBase64 ? encodeBase64(asBytes(item)) : asText(item ?? ''),
    );
  }
  // Text may be base64 already, so it is never encoded unasked. Kubernetes' bytes and generated values cannot be.
  const isRaw = Buffer.isBuffer(content) || reference?.store === 'generated';
  if (holdsBase64 && isRaw && reference?.syntax === 'vals' && reference.modifiers.length === 0) {
    return encodeBase64(asBytes(content));
  }
  if (!holdsText && !(holdsBase64 && !isAvp) && !ALWAYS_TEXT.test(path.join('/'))) return asValue(content);

  refuseWholeSecret(content, reference);
  if (isAvp && (isMap(content) || Array.isArray(content)) && storedText(content) === undefined) {
    throw new PurserError(
      'value',
      'the value is a map or a list, and this field holds text',
      'Add | jsonPath {@} to write it as JSON.',
    );
  }
  // A number under `data` stays one, so that the check of the Secret refuses it and digits are not taken for base64.
  return holdsBase64 && typeof content !== 'string' ? asValue(content) : asText(content);
}
