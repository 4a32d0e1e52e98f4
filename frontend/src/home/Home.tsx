// The first page: runs, repositories, and what this machine would repair with.
import { RepositoryList } from "../repositories/RepositoryList";
import { SetupStatus } from "../settings/SetupStatus";
import { RunList } from "./RunList";

export function Home() {
  return (
    <div className="columns roomy">
      <title>RepoPilot</title>
      <RunList />
      <div className="stack">
        <RepositoryList />
        <SetupStatus />
      </div>
    </div>
  );
}
