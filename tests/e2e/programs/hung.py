"""Two threads take two locks in opposite orders, and the main one joins the first."""

import threading

accounts, ledger = threading.Lock(), threading.Lock()
both = threading.Barrier(3)


def deposit():
    with accounts:
        both.wait()
        ledger.acquire()


def audit():
    with ledger:
        both.wait()
        accounts.acquire()


def main():
    threads = [threading.Thread(target=body) for body in (deposit, audit)]
    for thread in threads:
        thread.start()
    both.wait()
    print("ready", flush=True)
    threads[0].join()


main()
