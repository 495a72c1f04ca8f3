<?php

// A login form that keeps its visitor in a session. The password is the variable PASSWORD.

declare(strict_types=1);

$password = getenv('PASSWORD') ?: throw new RuntimeException('set the variable PASSWORD');
// The application's own address: /fn/…/login, or nothing on its own host name.
$base = rtrim(dirname($_SERVER['SCRIPT_NAME']), '/');
$field = fn (string $name): string => is_string($_POST[$name] ?? null) ? $_POST[$name] : '';

session_start(['cookie_httponly' => true, 'cookie_samesite' => 'Lax', 'use_strict_mode' => true]);
$_SESSION['token'] ??= bin2hex(random_bytes(16));
$problem = '';

if (!in_array($_SERVER['PATH_INFO'] ?? '/', ['', '/', '/logout'], true)) {
    http_response_code(404);
    exit('Not found');
}
if ($_SERVER['REQUEST_METHOD'] === 'POST') {
    if (!hash_equals($_SESSION['token'], $field('token'))) {
        $problem = 'The form has expired. Try again.';
    } elseif ($_SERVER['PATH_INFO'] === '/logout') {
        session_destroy();
    } elseif ($field('name') !== '' && hash_equals($password, $field('password'))) {
        session_regenerate_id(true);
        $_SESSION['name'] = $field('name');
    } else {
        $problem = 'Wrong name or password.';
    }
    if ($problem === '') {
        header("Location: $base/", response_code: 303);
        exit;
    }
    http_response_code(403);
}
?>
<!doctype html>
<html lang="en">
<title>Log in</title>
<link rel="stylesheet" href="<?= htmlspecialchars($base) ?>/style.css">
<form method="post" action="<?= htmlspecialchars($base) ?>/<?= isset($_SESSION['name']) ? 'logout' : '' ?>">
    <input type="hidden" name="token" value="<?= $_SESSION['token'] ?>">
    <p role="alert"><?= $problem ?></p>
    <?php if (isset($_SESSION['name'])) : ?>
        <h1>Hello, <?= htmlspecialchars($_SESSION['name']) ?></h1>
        <button>Log out</button>
    <?php else : ?>
        <label>Name <input name="name" autocomplete="username" required></label>
        <label>Password <input name="password" type="password" autocomplete="current-password" required></label>
        <button>Log in</button>
    <?php endif ?>
</form>
</html>
