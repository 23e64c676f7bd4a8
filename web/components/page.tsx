import { type ComponentChildren, render } from 'preact';
import { useEffect } from 'preact/hooks';

interface PageProps {
  /** For the browser's tab. */
  readonly title: string;
  /** What stands beside the product's name at the top. */
  readonly banner: ComponentChildren;
  /** One column, for a page that is read from top to bottom. */
  readonly narrow?: boolean;
  readonly children: ComponentChildren;
}

export function Page({ title, banner, narrow, children }: PageProps) {
  useEffect(() => {
    document.title = `${title} · Covey`;
  }, [title]);
  return (
    <div class={narrow ? 'page narrow' : 'page'}>
      <header class="banner">
        <span class="brand">Covey</span>
        {banner}
      </header>
      <main class="stack">{children}</main>
    </div>
  );
}

export const mountPage = (page: ComponentChildren) => render(page, document.getElementById('root') as HTMLElement);

/** The data that the server wrote into a page that is one file. */
export const readEmbeddedData = <Data,>(): Data => JSON.parse(document.getElementById('data')?.textContent ?? '');
