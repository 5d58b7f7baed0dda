// A native Helm source on its way from the gateway to the plugin, whose only channel is the environment.

import { promisify } from 'node:util';
import { gunzipSync, gzip } from 'node:zlib';
import * as z from 'zod/mini';
import { PurserError } from '../lib/errors/error.ts';
import type { Environment } from '../lib/process/run.ts';
import { mapValues } from '../lib/yaml/value.ts';
import { HELM_SETTINGS, type HelmParameters, KIND_SCHEMAS } from './helm-block.ts';
import { type Options, optionsSchema } from './options.ts';

export const PARCEL_FORMAT = '1';
/** Linux allows 128 KiB for one variable and, with the usual stack, 2 MiB for all. */
const PART_LENGTH = 96 << 10;
const MAX_LENGTH = 16 * PART_LENGTH;
const MAX_UNPACKED_BYTES = 64 << 20;

const assignments = z.record(z.string(), z.string());
/** A path in the chart's own source, or a file that was fetched from another, in base64. */
const file = z.union([z.string(), z.strictObject({ name: z.string(), content: z.string() })]);
const settings = mapValues(HELM_SETTINGS, ({ kind }) => KIND_SCHEMAS[kind]);

const parcelSchema = z.strictObject({
  options: optionsSchema,
  helm: z.strictObject({
    valueFiles: z.array(file),
    fileParameters: z.record(z.string(), file),
    values: KIND_SCHEMAS.text,
    parameters: assignments,
    stringParameters: assignments,
    ...settings,
  }),
});

export type Parcel = { options: Options; helm: HelmParameters<ParcelFile> };
export type ParcelFile = z.infer<typeof file>;

/** The variables that carry `parcel`. The same parcel gives the same ones, so Argo CD's cache works. */
export async function pack(parcel: Parcel): Promise<[name: string, value: string][]> {
  const json = Buffer.from(JSON.stringify(parcel));
  const text = json.length > MAX_UNPACKED_BYTES ? undefined : (await promisify(gzip)(json)).toString('base64');
  if (text === undefined || text.length > MAX_LENGTH) {
    throw new PurserError(
      'limit',
      'the values and the files from other sources are too large to hand to the plugin',
      'Keep them under 1 MiB when compressed, or move the largest beside the chart.',
    );
  }
  return Array.from({ length: Math.ceil(text.length / PART_LENGTH) }, (_, index) => [
    `${PARCEL_VARIABLE}${index}`,
    text.slice(index * PART_LENGTH, (index + 1) * PART_LENGTH),
  ]);
}

/** An Application can write these variables itself, so a parcel is checked, and can say no more than parameters can. */
export function unpack(format: string | undefined, env: Environment): Parcel {
  if (format !== PARCEL_FORMAT) throw unreadable();
  const partAt = (index: number): string | undefined => env[`ARGOCD_ENV_${PARCEL_VARIABLE}${index}`];
  let text = '';
  for (let index = 0; partAt(index); index++) text += partAt(index);
  try {
    const json = gunzipSync(Buffer.from(text, 'base64'), { maxOutputLength: MAX_UNPACKED_BYTES });
    return parcelSchema.parse(JSON.parse(json.toString())) as Parcel;
  } catch {
    throw unreadable();
  }
}

function unreadable(): PurserError {
  return new PurserError(
    'input',
    'the plugin cannot read the source that the gateway handed over',
    'Run the same release of Purser in both, and do not set `plugin` in .argocd-source.yaml.',
  );
}

// What the gateway adds to a plugin source. Argo CD shows the plugin each variable with the prefix `ARGOCD_ENV_`.

/** Its value is the parcel's format. A plugin that predates it refuses it, and so never renders without the values. */
export const HANDOVER_PARAMETER = 'handover';
/** Followed by a number from 0. */
export const PARCEL_VARIABLE = 'PURSER_PARCEL_';
/** Puts the project into the key of Argo CD's cache. It never chooses an identity. */
export const PROJECT_VARIABLE = 'PURSER_PROJECT';
