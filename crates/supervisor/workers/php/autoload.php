<?php

declare(strict_types=1);

namespace FissionConsole;

// Finds our classes, and stands in for what Fission's image provides. A function's own libraries
// come first, since Composer puts its loader at the front.

if (getenv('CONSOLE_LIBRARIES') && is_file($provided = getenv('CONSOLE_LIBRARIES') . '/vendor/autoload.php')) {
    require $provided;
}

spl_autoload_register(static function (string $class): void {
    $interfaces = '(?:Message|Request|ServerRequest|Response|Stream|Uri|Logger)Interface';
    $isPsr = '/^(Psr\\\\(?:Http\\\\Message|Log))\\\\(' . $interfaces . ')$/';
    if (preg_match('/^FissionConsole\\\\(\w+)$/', $class, $name)) {
        require __DIR__ . "/$name[1].php";
    } elseif ($class === 'React\Http\Message\Response') {
        class_alias(Response::class, $class);
    } elseif (preg_match($isPsr, $class, $name)) {
        // Only the names, for a function's type declarations.
        $parent = match ($name[2]) {
            'ServerRequestInterface' => 'extends RequestInterface',
            'RequestInterface', 'ResponseInterface' => 'extends MessageInterface',
            default => '',
        };
        eval("namespace $name[1]; interface $name[2] $parent {}");
    }
});
