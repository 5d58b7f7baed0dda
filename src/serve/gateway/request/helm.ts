import { ENTRY, HELM, WRAPPED } from '../../../argocd/protocol.ts';
import { formatJson } from '../../../lib/yaml/json.ts';
import { formatPath, type Path, scalars, startsWith } from '../../../lib/yaml/value.ts';
import { fieldsOf, type Layer, rootOf } from '../../../render/helm/layers.ts';
import { parseParameterName } from '../../../render/helm/parameters.ts';
import { setField } from '../../../syntax/references/fields.ts';
import { holdsMarker } from '../../../syntax/references/markers.ts';
import { Message } from '../../grpc/message.ts';
import { rewriteParameters } from './helm-parameters.ts';
import type { Inputs } from './inputs.ts';
import { isValuesFrom, mergeInOrder, readValuesFrom } from './values-from.ts';

/** The `helm:` block without references. What has none keeps its bytes. */
export async function rewriteHelm(helm: Message, inputs: Inputs): Promise<Message> {
  const entries = helm.texts(HELM.valueFiles);
  // Argo CD ignores `values` when there is a `valuesObject`.
  const object = helm.message(HELM.valuesObject)?.text(WRAPPED);
  const inline: Layer = { name: object ? 'valuesObject' : 'values', text: object || helm.text(HELM.values) };
  const [documents, isInlineChanged, { parameters, subtrees }] = await Promise.all([
    readValuesFrom(entries, inputs),
    fillInline(inline, inputs),
    rewriteParameters(helm.messages(HELM.parameters), inputs),
  ]);
  const files = entries.filter((entry) => !isValuesFrom(entry));
  const result = helm.with(HELM.valueFiles, files).with(HELM.parameters, parameters);
  if (documents.length === 0 && !isInlineChanged && subtrees.length === 0) return result;

  const own = inputs.failures.attempt(() => rootOf(inline), inline.name) ?? {};
  const layers = [...documents, own, ...subtrees];
  const values = inputs.failures.attempt(() => mergeInOrder(layers, files.length > 0)) ?? {};
  const stronger = assignedBy([...parameters, ...helm.messages(HELM.fileParameters)]);
  for (const [path, value] of scalars(values)) {
    if (typeof value !== 'string' || stronger.some((assigned) => startsWith(path, assigned))) continue;
    inputs.standIns.expect(value, ['the Helm values', formatPath(path)]);
  }
  const json = formatJson(values);
  return object ? result.with(HELM.valuesObject, Message.EMPTY.with(WRAPPED, json)) : result.with(HELM.values, json);
}

/** Replaces the references in the layer's root. False if it has none. */
async function fillInline(layer: Layer, inputs: Inputs): Promise<boolean> {
  const all = inputs.failures.attempt(() => fieldsOf(layer), layer.name) ?? [];
  // A reference in a key stays as it is, and is refused if it reaches the output.
  const fields = all.filter(({ path }) => !holdsMarker(String(path.at(-1))));
  const values = await Promise.all(fields.map(({ parts, path }) => inputs.fill(parts, [layer.name, formatPath(path)])));
  for (const [index, { path }] of [...fields.entries()].reverse()) setField(rootOf(layer), path, values[index]);
  return fields.length > 0;
}

function assignedBy(parameters: readonly Message[]): Path[] {
  return parameters.map((parameter) => parseParameterName(parameter.text(ENTRY.name)));
}
