import { HELM_FIELDS, type HelmKinds, pluginParametersOf } from '../../../argocd/helm-block.ts';
import type { Parcel } from '../../../argocd/parcel.ts';
import { ENTRY, HELM, WRAPPED } from '../../../argocd/protocol.ts';
import { PurserError } from '../../../lib/errors/error.ts';
import { mapValues } from '../../../lib/yaml/value.ts';
import type { Message } from '../../grpc/message.ts';
import type { RefFiles } from './ref-files.ts';

const DECODERS: { [Kind in keyof HelmKinds]: (helm: Message, field: number) => HelmKinds[Kind] | undefined } = {
  text: (helm, field) => helm.text(field),
  flag: (helm, field) => helm.flag(field),
  list: (helm, field) => helm.texts(field),
  object: (helm, field) => helm.message(field)?.text(WRAPPED),
  assignments: (helm, field) =>
    helm.messages(field).map((entry) => ({
      name: entry.text(ENTRY.name),
      value: entry.text(ENTRY.value),
      forceString: entry.flag(ENTRY.forceString),
    })),
  files: (helm, field) =>
    helm.messages(field).map((entry) => ({ name: entry.text(ENTRY.name), path: entry.text(ENTRY.value) })),
};

/** The `helm:` block as the plugin takes it, with the files from other sources fetched. */
export async function decodeHelmBlock(helm: Message, files: RefFiles): Promise<Parcel['helm']> {
  if (helm.holdsMoreThan(Object.values(HELM))) {
    throw new PurserError(
      'input',
      'the helm block has a setting that this release cannot hand to the plugin',
      'Upgrade Purser, or remove the setting.',
    );
  }
  const parameters = pluginParametersOf(mapValues(HELM_FIELDS, ({ kind, number }) => DECODERS[kind](helm, number)));
  const [valueFiles, ...fileParameters] = await Promise.all([
    files.valueFiles(parameters.valueFiles, parameters.ignoreMissingValueFiles),
    ...Object.entries(parameters.fileParameters).map(
      async ([name, path]) => [name, await files.parameterFile(path)] as const,
    ),
  ]);
  return { ...parameters, valueFiles, fileParameters: Object.fromEntries(fileParameters) };
}
