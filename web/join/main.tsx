import { mountPage } from '../components/page.js';
import { JoinController } from './join-controller.js';
import { PageStore } from './page-state.js';
import { JoinPage } from './views/join-page.js';

const store = new PageStore(show);
const controller = new JoinController(store, location.hash ? `${location.origin}/join${location.hash}` : undefined);

function show(): void {
  mountPage(<JoinPage state={store.state} controller={controller} />);
}

addEventListener('hashchange', () => location.reload());
// A file that is dropped beside its target would replace the page, and end the training.
for (const type of ['dragover', 'drop']) addEventListener(type, (event) => event.preventDefault());
show();
await controller.start();
