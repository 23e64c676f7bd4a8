export type Child = Node | string | false | undefined;

/** Creates an element. Strings become text nodes, so nothing that a client sends can be parsed as HTML. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className = '',
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const node = document.createElement(tag);
  if (className) node.className = className;
  return setChildren(node, ...children);
}

export function setChildren<Parent extends Element>(parent: Parent, ...children: Child[]): Parent {
  parent.replaceChildren(...children.filter((child): child is Node | string => Boolean(child)));
  return parent;
}

export const byId = <Found extends HTMLElement>(id: string) => document.getElementById(id) as Found;

/** Replaces the notice at the top of the page. With no text, it clears it. */
export const showNotice = (text?: string, tone: '' | 'warn' | 'bad' = '') =>
  setChildren(byId('notice'), text && element('p', `notice ${tone}`, text));

export function table(head: readonly string[], rows: readonly (readonly Child[])[]): HTMLElement {
  const row = (tag: 'th' | 'td', cells: readonly Child[]) =>
    element('tr', '', ...cells.map((cell) => element(tag, '', cell)));
  return element(
    'div',
    'table',
    element(
      'table',
      '',
      element('thead', '', row('th', head)),
      element('tbody', '', ...rows.map((cells) => row('td', cells))),
    ),
  );
}

export const progressBar = (value: number) => Object.assign(element('progress'), { value });
