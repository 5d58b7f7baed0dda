// `tenancy.secretsIn`: Argo CD masks only a Secret's data, and shows all else to anyone who may view the application.

import { secretsIn } from '../access/projects/policy.ts';
import { type Failures, PurserError } from '../lib/errors/error.ts';
import { formsOf, mask, SHORTEST_MATCH } from '../lib/mask.ts';
import { formatPath, scalars } from '../lib/yaml/value.ts';
import { describeObject, type Manifest } from '../syntax/manifests/manifest.ts';
import { isSecretData } from '../syntax/manifests/secret.ts';
import type { Pass } from './pass.ts';

/** A value that went into a chart and is not from Git: a store gave it, or a `lookup`, or the chart generated it. */
export interface ChartInput {
  bytes: Buffer;
  isSecret: boolean;
  /** The reference or the lookup, for messages. */
  source: string;
  isLookedUp?: boolean;
  /** A key, or part of a value file that is no secret: the chart may paste it as YAML, like values from Git. */
  mayBeYaml?: boolean;
}

/** Reports a secret value outside a Secret's data, as a failure, a notice or not at all, by `tenancy.secretsIn`. */
export function reportExposure({ context, notify }: Pass, failures: Failures, location: string[]): void {
  const rule = secretsIn(context.settings);
  const message = "a secret value ends up outside a Secret's data, where Argo CD shows it unmasked";
  if (rule === 'warn') notify(`${message}: ${location.join(' > ')}`);
  if (rule !== 'secrets') return;
  const next =
    'Put it in a Secret and use secretKeyRef. If it is no secret, add ?public=true. The rule is tenancy.secretsIn.';
  failures.add(new PurserError('policy', message, next), ...location);
}

/** Looks for secret values in Helm's output. A best effort: a chart can encode a value in ways that this cannot see. */
export function checkExposure(
  manifests: readonly Manifest[],
  inputs: readonly ChartInput[],
  pass: Pass,
  failures: Failures,
): void {
  const secrets = inputs
    .filter(({ isSecret, bytes }) => isSecret && bytes.length >= SHORTEST_MATCH)
    .map((input) => ({ ...input, forms: formsOf(input.bytes) }));
  if (secrets.length === 0 || secretsIn(pass.context.settings) === 'anywhere') return;

  const sourcesIn = (text: string): string[] =>
    secrets.filter(({ forms }) => forms.some((form) => text.includes(form))).map(({ source }) => source);
  for (const manifest of manifests) {
    if (manifest.kind === 'CustomResourceDefinition' && manifest.text && sourcesIn(manifest.text).length === 0)
      continue;
    for (const object of manifest.objects) {
      for (const [path, value] of scalars(object)) {
        const sources = sourcesIn([...path, isSecretData(object, path) ? '' : value].join('\0'));
        if (sources.length === 0) continue;
        const place = [manifest.origin, describeObject(object), formatPath(path)];
        reportExposure(pass, failures, [...place, [...new Set(sources)].join(', ')]);
      }
    }
  }
}

/** `text` without the secret values in `inputs`. Names and keys in Helm's output may be made of them. */
export function maskInputs(text: string, inputs: readonly ChartInput[]): string {
  const secrets = inputs.filter(({ isSecret }) => isSecret).map(({ bytes }) => bytes);
  return mask(text, secrets);
}
