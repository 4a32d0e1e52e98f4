// The frame around every page, and which page each address shows.
import { KeyRound, MapPinOff, Moon, Plus, Sun, Unplug } from "lucide-react";
import { useLayoutEffect } from "react";
import { Link, Route, Switch } from "wouter";
import { useConnection } from "./api/connection";
import { Home } from "./home/Home";
import { NewRepair } from "./repair/NewRepair";
import { RepositoryPage } from "./repositories/RepositoryPage";
import { RunPage } from "./run/RunPage";
import { Boundary, Empty } from "./ui/states";
import { usePreference } from "./ui/usePreference";

export function App() {
  const connection = useConnection();
  const locked = connection === "locked";
  return (
    <>
      <a className="skip" href="#main">
        Skip to the content
      </a>
      <header className="topbar">
        <Link href="/" className="brand">
          <img src="/logo.svg" alt="" width={26} height={26} />
          RepoPilot
        </Link>
        <nav aria-label="Main" className="row">
          {!locked && (
            <a className="button quiet" href="/docs">
              API
            </a>
          )}
          <ThemeSwitch />
          {!locked && (
            <Link href="/new" className="button">
              <Plus /> New repair
            </Link>
          )}
        </nav>
      </header>
      {connection === "offline" && (
        <div className="offline" role="alert">
          <Unplug />
          <span>
            <strong>Disconnected.</strong> Nothing is lost, and this page reconnects by itself. If the server has
            stopped, run <code>repopilot serve</code>.
          </span>
        </div>
      )}
      <main id="main" tabIndex={-1}>
        <Boundary>{locked ? <Locked /> : <Pages />}</Boundary>
      </main>
    </>
  );
}

function Pages() {
  return (
    <Switch>
      <Route path="/" component={Home} />
      <Route path="/new" component={NewRepair} />
      <Route path="/repositories/:id">{({ id }) => <RepositoryPage key={id} id={id} />}</Route>
      <Route path="/runs/:id/:step?">{({ id, step }) => <RunPage key={id} id={id} step={step} />}</Route>
      <Route>
        <Empty icon={MapPinOff} title="There is no such page" page>
          <Link href="/">Go to your runs</Link>
        </Empty>
      </Route>
    </Switch>
  );
}

function Locked() {
  return (
    <Empty icon={KeyRound} title="Open the address that the server printed" page>
      <p>
        RepoPilot reads your files and runs code, so it needs a token even on this machine. The address that{" "}
        <code>repopilot serve</code> prints ends in <code>?token=…</code> and signs this browser in.
      </p>
    </Empty>
  );
}

function ThemeSwitch() {
  const [theme, setTheme] = usePreference("theme", ["system", "light", "dark"]);
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
  }, [theme]);
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = (theme === "system" ? system : theme) === "dark" ? "light" : "dark";
  return (
    <button
      className="button quiet icon"
      aria-label={`Use the ${other} theme`}
      onClick={() => setTheme(other === system ? "system" : other)}
    >
      {other === "dark" ? <Moon /> : <Sun />}
    </button>
  );
}
