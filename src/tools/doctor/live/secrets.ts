// Secrets that hold a reference in the place of its value. Nothing of a value leaves this file but its kind.

import type { Secret } from '../../../access/kubernetes/objects.ts';
import { PurserError } from '../../../lib/errors/error.ts';
import { decodeBase64Text, utf8Text } from '../../../lib/yaml/text.ts';
import { isTrue } from '../../../syntax/go-boolean.ts';
import { annotation, isIgnored, isUnderIgnoredKey } from '../../../syntax/manifests/exempt.ts';
import { SEALED, secretContent } from '../../../syntax/manifests/secret.ts';
import { foundIn } from '../../../syntax/references/reference.ts';
import { scan } from '../../../syntax/references/scan.ts';
import type { Severity } from '../catalog.ts';
import type { LiveFindings } from './findings.ts';
import type { Inspection } from './inspection.ts';

/** Helm's releases and Purser's records of reads hold references by right. */
const QUERY = { fieldSelector: 'type!=helm.sh/release.v1', labelSelector: '!purser/record' };
const SEALED_VALUE = new RegExp(String.raw`${SEALED}\d+:[\da-f]+:[\w-]`);
const KEY_PLACEHOLDER = /<[\w.-]+ *(\|[^<>\n]*)?>/;
const SYNTAXES = { vals: 'a ref+ reference', avp: 'an AVP placeholder', kapitan: 'a Kapitan reference' };

interface Leftover {
  kind: string;
  severity?: Severity;
}

export async function checkSecrets({ cluster, findings, setup, argoNamespace }: Inspection): Promise<void> {
  const search = async (namespace?: string): Promise<true> => {
    for await (const secret of cluster.each('Secret', namespace, QUERY)) checkSecret(secret, findings);
    return true;
  };
  if (await findings.attempt('the Secrets of all namespaces', search)) return;

  const destinations = setup.applications.map(({ spec }) => spec.text('destination', 'namespace') ?? '');
  for (const namespace of new Set([argoNamespace, ...destinations.filter((name) => /^[a-z0-9-]+$/.test(name))])) {
    await findings.attempt(`the Secrets in ${namespace}`, () => search(namespace));
  }
}

function checkSecret(secret: Secret, findings: LiveFindings): void {
  if (isIgnored(secret) || isTrue(annotation(secret, 'avp.kubernetes.io/ignore'))) return;
  const hasPath = annotation(secret, 'avp.kubernetes.io/path') !== undefined;
  for (const [key, bytes] of Object.entries(secretContent(secret))) {
    const text = isUnderIgnoredKey(secret, [key]) ? undefined : utf8Text(bytes);
    const leftover = text && leftoverIn(text, hasPath);
    if (!leftover) continue;
    findings.report('placeholder-in-secret', secret, {
      message: `the key ${key} holds ${leftover.kind}`,
      severity: leftover.severity,
      fix: {
        text:
          'Have the gateway or the plugin render what deploys this Secret, then hard-refresh and sync it. ' +
          `If the text is meant to be there, annotate the Secret with purser/ignore-keys: ${key}`,
      },
    });
  }
}

/** `hasPath`: AVP's path annotation makes `<KEY>` a placeholder. */
function leftoverIn(text: string, hasPath: boolean): Leftover | undefined {
  const layers = [text, decodeBase64Text(text) ?? ''];
  if (layers.some((layer) => SEALED_VALUE.test(layer))) return { kind: 'a value that is still sealed' };

  const references = foundIn(scan(text, { avp: {}, isSecret: true }) ?? []).map(({ reference }) => reference);
  for (const reference of references) {
    if (!(reference instanceof PurserError)) return { kind: SYNTAXES[reference.syntax] };
  }
  if (references.length > 0) return { kind: 'text that looks like a mistyped or encoded reference' };
  if (!hasPath) return undefined;

  if (layers.some((layer) => KEY_PLACEHOLDER.exec(layer)?.[0] === layer.trim())) return { kind: SYNTAXES.avp };
  // The annotation stays on a resolved Secret, whose value may be XML, or a password with brackets.
  const isLikely = layers.some((layer) => KEY_PLACEHOLDER.test(layer) && !layer.includes('</'));
  return isLikely ? { kind: 'text that may be an AVP placeholder', severity: 'warning' } : undefined;
}
