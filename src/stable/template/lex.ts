// Finds the actions of a Go template, and the tokens in each. It knows no more grammar than rewriting needs.

export interface Token {
  /** A `word` is a function name or a keyword; a variable or a field of the same name is `other`. */
  type: 'word' | 'string' | 'sign' | 'other';
  text: string;
  start: number;
  end: number;
}

export interface Action {
  tokens: Token[];
  /** The action and the text before it on its line, which identify it wherever it is moved. */
  source: string;
}

const OPENING = /\{\{(?:-[ \t\r\n])?/g;
const TOKEN =
  /([ \t\r\n]-\}\}|\}\})|[ \t\r\n]|("[^"\\\n]*(?:\\.[^"\\\n]*)*"|`[^`]*`)|([\p{L}_][\p{L}\p{Nd}_]*)|(:=|[=|(),])|('[^'\\\n]*(?:\\.[^'\\\n]*)*'|[$.+\-\d][\p{L}\p{Nd}_]*)/uy;
const LONGEST_LEAD = 100;

/** The actions of `template`, without comments. Undefined if it is malformed, which Helm will then report. */
export function lexActions(template: string): Action[] | undefined {
  const actions: Action[] = [];
  for (let position = 0; ; ) {
    OPENING.lastIndex = position;
    const opening = OPENING.exec(template);
    if (!opening) return actions;
    const lead = template.slice(Math.max(position, opening.index - LONGEST_LEAD), opening.index);
    position = OPENING.lastIndex;
    if (template.startsWith('/*', position)) {
      position = template.indexOf('*/', position + 2);
      if (position < 0) return undefined;
      continue;
    }

    const tokens: Token[] = [];
    for (;;) {
      TOKEN.lastIndex = position;
      const match = TOKEN.exec(template);
      if (!match) return undefined;
      position = TOKEN.lastIndex;
      if (match[1]) break;
      const type = match[2] ? 'string' : match[3] ? 'word' : match[4] ? 'sign' : match[5] && 'other';
      if (type) tokens.push({ type, text: match[0], start: match.index, end: position });
    }
    const source = lead.slice(lead.lastIndexOf('\n') + 1).trim() + tokens.map(({ text }) => text).join(' ');
    actions.push({ tokens, source });
  }
}
