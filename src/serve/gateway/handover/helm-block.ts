import { pluginParametersOf } from '../../../argocd/helm-block.ts';
import type { Parcel } from '../../../argocd/parcel.ts';
import { ENTRY, HELM, WRAPPED } from '../../../argocd/protocol.ts';
import { PurserError } from '../../../lib/errors/error.ts';
import type { Message } from '../../grpc/message.ts';
import type { RefFiles } from './ref-files.ts';

/** The `helm:` block as the plugin takes it, with the files from other sources fetched. */
export async function readHelmBlock(helm: Message, files: RefFiles): Promise<Parcel['helm']> {
  if (helm.holdsMoreThan(Object.values(HELM))) {
    throw new PurserError(
      'input',
      'the helm block has a setting that this release cannot hand to the plugin',
      'Upgrade Purser, or remove the setting.',
    );
  }
  const parameters = pluginParametersOf({
    valueFiles: helm.texts(HELM.valueFiles),
    values: helm.text(HELM.values),
    valuesObject: helm.message(HELM.valuesObject)?.text(WRAPPED),
    parameters: helm.messages(HELM.parameters).map((entry) => ({
      name: entry.text(ENTRY.name),
      value: entry.text(ENTRY.value),
      forceString: entry.flag(ENTRY.forceString),
    })),
    fileParameters: helm
      .messages(HELM.fileParameters)
      .map((entry) => ({ name: entry.text(ENTRY.name), path: entry.text(ENTRY.value) })),
    releaseName: helm.text(HELM.releaseName),
    namespace: helm.text(HELM.namespace),
    kubeVersion: helm.text(HELM.kubeVersion),
    apiVersions: helm.texts(HELM.apiVersions),
    ignoreMissingValueFiles: helm.flag(HELM.ignoreMissingValueFiles),
    skipCrds: helm.flag(HELM.skipCrds),
    skipTests: helm.flag(HELM.skipTests),
    skipSchemaValidation: helm.flag(HELM.skipSchemaValidation),
  });
  const [valueFiles, ...fileParameters] = await Promise.all([
    files.valueFiles(parameters.valueFiles, parameters.ignoreMissingValueFiles),
    ...Object.entries(parameters.fileParameters).map(
      async ([name, path]) => [name, await files.parameterFile(path)] as const,
    ),
  ]);
  return { ...parameters, valueFiles, fileParameters: Object.fromEntries(fileParameters) };
}
