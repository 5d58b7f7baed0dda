import { ENTRY, JSONNET } from '../../../argocd/protocol.ts';
import { PurserError } from '../../../lib/errors/error.ts';
import { asText } from '../../../syntax/references/content.ts';
import { soleReference } from '../../../syntax/references/fill.ts';
import type { Message } from '../../grpc/message.ts';
import type { Inputs } from './inputs.ts';
import { escapeDollars } from './variables.ts';

export async function rewriteJsonnet(jsonnet: Message, inputs: Inputs): Promise<Message> {
  const rewriteAll = async (list: keyof typeof JSONNET): Promise<Message[]> => {
    const variables = jsonnet.messages(JSONNET[list]);
    return (await Promise.all(variables.map((variable) => rewriteVariable(variable, list, inputs)))).flat();
  };
  const [extVars, tlas] = await Promise.all([rewriteAll('extVars'), rewriteAll('tlas')]);
  return jsonnet.with(JSONNET.extVars, extVars).with(JSONNET.tlas, tlas);
}

async function rewriteVariable(variable: Message, list: string, inputs: Inputs): Promise<Message[]> {
  const parts = inputs.scanExpanded(variable.text(ENTRY.value));
  if (!parts) return [variable];
  const location = [list, variable.text(ENTRY.name)];
  const value = await inputs.fill(parts, location);
  if (value === undefined) return [];

  const isSole = soleReference(parts) !== undefined;
  const text = isSole ? escapeDollars(asText(value)) : String(value);
  inputs.standIns.expect(text, location);
  const isCode = isSole && typeof value === 'string' && variable.flag(ENTRY.code);
  if (isCode && inputs.standIns.find(text)?.value) {
    const message = 'a secret cannot be Jsonnet code, since the repo-server gets only a stand-in for it';
    inputs.failures.add(
      new PurserError('value', message, 'Remove `code: true`, or put the reference in quotes.'),
      ...location,
    );
  }
  return [variable.with(ENTRY.value, text)];
}
