<?php

declare(strict_types=1);

namespace FissionConsole;

/**
 * worker.php, as a child of Fission's server. In the server's own process, a function's `exit` or
 * fatal error would end the pod, and the server's libraries would displace the function's.
 */
final class Process
{
    private const MAX_LOG_BYTES = 65536;
    private const CUT_NOTE = "\n[log cut at 64 KB]\n";

    /** @var resource|null */
    private $process = null;
    /** @var array<int, resource> */
    private array $pipes = [];
    private string $log = '';

    /** @param array<string, mixed> $config */
    public function __construct(private array $config)
    {
    }

    /** Runs the call. The answer has its `logs`. */
    public function call(Frame $call): Frame
    {
        $this->log = '';
        if (!$this->process) {
            $this->start();
        }
        @fwrite($this->pipes[3], $call->pack()); // A worker that has died is noticed below.
        $answer = $this->receive();
        if (!$answer || isset($answer->head['fatal'])) {
            proc_terminate($this->process, 9);
            $code = proc_close($this->process);
            $this->process = null;
            $message = "the function's process ended with the status $code; it may have run out of memory";
            $answer ??= new Frame(['error' => ['message' => $message, 'trace' => '']]);
            unset($answer->head['fatal']);
        }
        $answer->head['logs'] = strlen($this->log) > self::MAX_LOG_BYTES
            ? substr($this->log, 0, self::MAX_LOG_BYTES - strlen(self::CUT_NOTE)) . self::CUT_NOTE
            : $this->log;
        return $answer;
    }

    private function start(): void
    {
        $streams = [1 => ['pipe', 'w'], 2 => ['redirect', 1], 3 => ['socket']];
        $environment = ['CONSOLE_LIBRARIES' => getcwd()] + getenv();
        $this->process = proc_open([PHP_BINARY, __DIR__ . '/worker.php'], $streams, $this->pipes, null, $environment);
        stream_set_blocking($this->pipes[1], false);
        $this->receive();
        @fwrite($this->pipes[3], (new Frame(['load' => $this->config, 'root' => dirname(__DIR__)]))->pack());
    }

    /** Collects the log until the worker sends a frame, or ends. */
    private function receive(): ?Frame
    {
        do {
            $ready = array_filter($this->pipes, fn (mixed $pipe): bool => $pipe === $this->pipes[3] || !feof($pipe));
            $none = null;
            stream_select($ready, $none, $none, null);
            $output = stream_get_contents($this->pipes[1], 1 << 20);
            fwrite(STDOUT, $output);
            $this->log .= substr($output, 0, self::MAX_LOG_BYTES + 1 - strlen($this->log));
        } while (!isset($ready[3]));
        return Frame::read($this->pipes[3]);
    }
}
