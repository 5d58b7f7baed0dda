import { PurserError } from '../../errors/error.ts';
import type { Parcel } from '../../handover/parcel.ts';
import type { Message } from '../grpc/message.ts';
import { ENTRY, HELM, WRAPPED } from '../protocol.ts';
import type { RefFiles } from './ref-files.ts';

/** All that a `helm:` block says, except `version` and `passCredentials`, for which the plugin has settings. */
export async function readHelmBlock(helm: Message, files: RefFiles): Promise<Parcel['helm']> {
  if (helm.holdsMoreThan(Object.values(HELM))) {
    throw new PurserError(
      'input',
      'the helm block has a setting that this release cannot hand to the plugin',
      'Upgrade Purser, or remove the setting.',
    );
  }
  const text = (field: number): string | undefined => helm.text(field) || undefined;
  const pairs = (entries: Message[]): Record<string, string> =>
    Object.fromEntries(entries.map((entry) => [entry.text(ENTRY.name), entry.text(ENTRY.value)]));
  const assignments = (forceString: boolean): Record<string, string> =>
    pairs(helm.messages(HELM.parameters).filter((entry) => entry.flag(ENTRY.forceString) === forceString));

  const ignoreMissingValueFiles = helm.flag(HELM.ignoreMissingValueFiles);
  const [valueFiles, ...fileParameters] = await Promise.all([
    files.valueFiles(helm.texts(HELM.valueFiles), ignoreMissingValueFiles),
    ...Object.entries(pairs(helm.messages(HELM.fileParameters))).map(
      async ([name, path]) => [name, await files.parameterFile(path)] as const,
    ),
  ]);
  return {
    valueFiles,
    fileParameters: Object.fromEntries(fileParameters),
    // Argo CD ignores `values` when there is a `valuesObject`.
    values: helm.message(HELM.valuesObject)?.text(WRAPPED) || text(HELM.values),
    parameters: assignments(false),
    stringParameters: assignments(true),
    releaseName: text(HELM.releaseName),
    namespace: text(HELM.namespace),
    kubeVersion: text(HELM.kubeVersion),
    apiVersions: helm.texts(HELM.apiVersions),
    ignoreMissingValueFiles,
    skipCrds: helm.flag(HELM.skipCrds),
    skipTests: helm.flag(HELM.skipTests),
    skipSchemaValidation: helm.flag(HELM.skipSchemaValidation),
  };
}
